// Arguments whose sizes and alignments differ, so that there is padding between them.

struct triple {
	uint a, b, c;
};

kernel void mixed(uchar byte, global uint *out, ushort half_word, ulong wide, struct triple triple,
		  float real)
{
	out[0] = byte;
	out[1] = half_word;
	out[2] = wide;
	out[3] = wide >> 32;
	out[4] = triple.a;
	out[5] = triple.b;
	out[6] = triple.c;
	out[7] = __builtin_astype(real, uint);
}

kernel void nothing(void)
{
}
