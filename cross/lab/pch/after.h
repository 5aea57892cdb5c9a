/* Back to the kernel's defaults. */
#undef KBUILD_MODNAME
#undef pr_fmt
#undef dev_fmt
#define pr_fmt(fmt) fmt
#define dev_fmt(fmt) fmt
