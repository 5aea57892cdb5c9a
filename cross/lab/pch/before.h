/*
 * These differ from file to file, and a few inline functions print them. An
 * object that turns out to hold the placeholder is compiled again, plainly.
 */
#define KBUILD_MODNAME "PCH_PLACEHOLDER"
#define pr_fmt(fmt) "PCH_PLACEHOLDER" fmt
#define dev_fmt(fmt) "PCH_PLACEHOLDER" fmt
