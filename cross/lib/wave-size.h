/* For cross/hipcc: what clang defined before version 22, and HIP before 7 needs. */
#if defined(__GFX10__) || defined(__GFX11__) || defined(__GFX12__)
#ifndef KFD_WAVE64
#define __AMDGCN_WAVEFRONT_SIZE 32
#endif
#endif
#ifndef __AMDGCN_WAVEFRONT_SIZE
#define __AMDGCN_WAVEFRONT_SIZE 64
#endif
#define __AMDGCN_WAVEFRONT_SIZE__ __AMDGCN_WAVEFRONT_SIZE
