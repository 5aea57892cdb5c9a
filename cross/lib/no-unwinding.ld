/* A program that aborts on a panic, and cancels no thread, never reads its unwind tables. */
SECTIONS { /DISCARD/ : { *(.eh_frame) } } INSERT AFTER .text;
