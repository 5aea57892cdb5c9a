/* For cross/hipcc: what older releases of HIP expect of the compiler, and clang 22 no longer gives. */
#ifdef __HIP__

#if (defined(__GFX10__) || defined(__GFX11__) || defined(__GFX12__)) && !defined(HIPCC_WAVE64)
#define __AMDGCN_WAVEFRONT_SIZE 32
#else
#define __AMDGCN_WAVEFRONT_SIZE 64
#endif
#define __AMDGCN_WAVEFRONT_SIZE__ __AMDGCN_WAVEFRONT_SIZE

/* Whether the device libraries may take f32 denormals for zero. */
#if defined(__HIP_DEVICE_COMPILE__) && defined(HIPCC_DAZ)
extern "C" __attribute__((device, used, weak)) const bool __oclc_daz_opt = HIPCC_DAZ;
#endif

#endif
