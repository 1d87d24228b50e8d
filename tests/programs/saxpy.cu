// saxpy MIB MODE: takes two buffers of that size, and then does what MODE names.
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <vector>

__constant__ float factor;

__global__ void saxpy(const float *x, float *y) {
    y[threadIdx.x] += factor * x[threadIdx.x];
}

int main(int, char **argv) {
    size_t bytes = strtoull(argv[1], nullptr, 10) << 20;
    float *x, *y;
    if (cudaMalloc(&x, bytes) || cudaMalloc(&y, bytes)) {
        fprintf(stderr, "saxpy: %s\n", cudaGetErrorString(cudaGetLastError()));
        return 1;
    }
    std::vector<float> sent(256, 3), back(256);
    cudaMemcpy(x, sent.data(), 1024, cudaMemcpyHostToDevice);
    cudaMemcpy(back.data(), x, 1024, cudaMemcpyDeviceToHost);
    cudaDeviceProp properties;
    cudaGetDeviceProperties(&properties, 0);
    printf("%s has %d multiprocessors and returns %g\n", properties.name,
           properties.multiProcessorCount, back[255]);
    cudaMemcpyToSymbol(factor, sent.data(), sizeof(float));
    saxpy<<<1, 256>>>(x, y);
    if (strcmp(argv[2], "read") == 0)
        cudaMemcpy(back.data(), y, 1024, cudaMemcpyDeviceToHost);
    if (strcmp(argv[2], "unknown") == 0)
        cudaDestroyTextureObject(0);
    cudaFree(x);
    cudaFree(y);
    return cudaDeviceSynchronize();
}
