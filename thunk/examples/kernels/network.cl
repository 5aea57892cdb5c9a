// The layers of a small neural network. Built by cross/kernels.

static uint item(void)
{
	return __builtin_amdgcn_workgroup_id_x() * __builtin_amdgcn_workgroup_size_x() +
	       __builtin_amdgcn_workitem_id_x();
}

// out = max(weights * in + biases, floor), with a work-item for each row.
kernel void dense(global float *out, global const float *weights, global const float *biases,
		  global const float *in, uint inputs, float floor)
{
	uint row = item();
	float sum = biases[row];

	for (uint i = 0; i < inputs; i++)
		sum += weights[row * inputs + i] * in[i];
	out[row] = sum > floor ? sum : floor;
}

// Each work-item works out the whole sum, which is quick enough for a few classes.
kernel void softmax(global float *out, global const float *in, uint classes)
{
	float most = in[0], sum = 0;

	for (uint i = 1; i < classes; i++)
		most = in[i] > most ? in[i] : most;
	for (uint i = 0; i < classes; i++)
		sum += __builtin_expf(in[i] - most);
	out[item()] = __builtin_expf(in[item()] - most) / sum;
}
