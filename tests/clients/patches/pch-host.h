/* Added to the last header of HIP's precompiled one, which must be made for an aarch64 host. */
#ifndef __aarch64__
#error preprocessed for x86
#endif
static_assert(wchar_t(-1) > 0, "x86's wchar_t");
static_assert(char(-1) > 0, "x86's char");
