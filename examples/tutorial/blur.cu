namespace imaging {

// Each thread keeps this many pixels in its registers.
constexpr int window = 16;

template <class Pixel>
__global__ void __launch_bounds__(256, 4) blur(Pixel* pixels, int passes) {
  Pixel* own = pixels + (blockIdx.x * blockDim.x + threadIdx.x) * window;
  Pixel kept[window];
  for (int i = 0; i < window; ++i) kept[i] = own[i];
  for (int pass = 0; pass < passes; ++pass) {
#pragma unroll
    for (int i = 1; i < window - 1; ++i) kept[i] = (kept[i - 1] + kept[i] + kept[i + 1]) * 0.333f;
  }
  for (int i = 0; i < window; ++i) own[i] = kept[i];
}

template <class Pixel>
void launch_blur(Pixel* pixels, int count, int passes) {
  blur<<<count / window / 256, 256>>>(pixels, passes);
}

template void launch_blur(float*, int, int);

}  // namespace imaging
