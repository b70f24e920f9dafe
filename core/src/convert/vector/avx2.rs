//! AVX2 with F16C.

use core::arch::asm;
use core::arch::x86_64::*;

use bytemuck::{Pod, bytes_of, pod_read_unaligned};

use super::blocks::{self, BEYOND_16_BITS, BEYOND_F64, BLOCK, exact_in_f32};
use crate::convert::round::QUIET_BIT;
use crate::dtype::{DType, Element};

const VECTOR: usize = size_of::<__m256i>();
const CACHE_LINE: usize = 64;

/// A conversion that touches this many bytes would push its own output out of the cache, so it
/// writes past the cache and saves reading the target first.
const STREAM_FROM: usize = 16 << 20;
const PREFETCH_AHEAD: usize = 1024;

#[inline]
fn available() -> bool {
    cfg_select! {
        feature = "std" => {
            std::is_x86_feature_detected!("avx2") && std::is_x86_feature_detected!("f16c")
        }
        _ => { cfg!(all(target_feature = "avx2", target_feature = "f16c")) }
    }
}

#[inline]
pub(crate) fn convert<S: Element, D: Element>(source: &[u8], target: &mut [u8]) -> bool {
    let usable = source.len() >= BLOCK * size_of::<S>() && available();
    if usable {
        // SAFETY: the processor has both features.
        unsafe { convert_all::<S, D>(source, target) };
    }
    usable
}

#[inline]
pub(crate) fn swap_bytes<const SIZE: usize>(bytes: &mut [u8]) -> &mut [u8] {
    // SAFETY: the processor has the feature.
    if available() { unsafe { swap_vectors::<SIZE>(bytes) } } else { bytes }
}

#[target_feature(enable = "avx2")]
fn swap_vectors<const SIZE: usize>(bytes: &mut [u8]) -> &mut [u8] {
    let order: [u8; VECTOR] = core::array::from_fn(|index| (index ^ (SIZE - 1)) as u8);
    let (vectors, rest) = bytes.as_chunks_mut::<VECTOR>();
    for vector in vectors {
        *vector = bytemuck::cast(_mm256_shuffle_epi8(load(vector), load(&order)));
    }
    rest
}

/// Ragged ends are covered by blocks that overlap their neighbours.
#[target_feature(enable = "avx2,f16c")]
fn convert_all<S: Element, D: Element>(source: &[u8], target: &mut [u8]) {
    let cached = |source: &[u8], target: &mut [u8]| {
        convert_block::<S, D>(source, target, |slot, vector| store::<D>(slot, vector))
    };
    let lead = target.as_ptr().addr().wrapping_neg() % VECTOR;
    if source.len() + target.len() >= STREAM_FROM && lead.is_multiple_of(size_of::<D>()) {
        blocks::each::<S, D>(&source[..BLOCK * size_of::<S>()], target, 0, cached);
        blocks::each::<S, D>(source, target, lead / size_of::<D>(), |source, target| {
            for line in source.chunks(CACHE_LINE) {
                _mm_prefetch::<_MM_HINT_T0>(line.as_ptr().wrapping_add(PREFETCH_AHEAD).cast());
            }
            // SAFETY: a slot is one vector long, and a whole number of vectors past `lead`, so it
            // is aligned. Nothing touches it again before the fence.
            convert_block::<S, D>(source, target, |slot, vector| unsafe {
                _mm256_stream_si256(slot.as_mut_ptr().cast(), vector)
            });
        });
        _mm_sfence();
    } else {
        blocks::each::<S, D>(source, target, 0, cached);
    }
    blocks::each::<S, D>(source, target, source.len() / size_of::<S>() - BLOCK, cached);
}

#[inline]
#[target_feature(enable = "avx2,f16c")]
fn convert_block<S: Element, D: Element>(
    source: &[u8],
    target: &mut [u8],
    write: impl Fn(&mut [u8; VECTOR], __m256i),
) {
    for (index, slot) in target.as_chunks_mut().0.iter_mut().enumerate() {
        let first = index * VECTOR / size_of::<D>();
        let from = |element: usize| &source[(first + element) * size_of::<S>()..];
        let vector = match D::DTYPE {
            DType::F64 => _mm256_castpd_si256(four_f64::<S>(from(0))),
            DType::F32 => _mm256_castps_si256(eight_f32::<S>(from(0))),
            DType::F16 => _mm256_setr_m128i(
                _mm256_cvtps_ph::<_MM_FROUND_TO_NEAREST_INT>(eight_to_narrow::<S>(from(0))),
                _mm256_cvtps_ph::<_MM_FROUND_TO_NEAREST_INT>(eight_to_narrow::<S>(from(8))),
            ),
            // Packing interleaves its arguments by quarters, and the permutation undoes that.
            DType::BF16 => _mm256_permute4x64_epi64::<0b11_01_10_00>(_mm256_packus_epi32(
                round_to_bf16(eight_to_narrow::<S>(from(0))),
                round_to_bf16(eight_to_narrow::<S>(from(8))),
            )),
            _ => unreachable!("`covers` admits only floats"),
        };
        write(slot, vector);
    }
}

#[inline(always)]
fn load<V: Pod>(bytes: &[u8]) -> V {
    pod_read_unaligned(&bytes[..size_of::<V>()])
}

#[inline]
#[target_feature(enable = "avx2")]
fn store<D: Element>(slot: &mut [u8; VECTOR], vector: __m256i) {
    if D::DTYPE == DType::F16 {
        // It is made in halves, and joining them would cost more than a second store.
        let (low, high) = slot.split_at_mut(VECTOR / 2);
        low.copy_from_slice(bytes_of(&in_register(_mm256_castsi256_si128(vector))));
        high.copy_from_slice(bytes_of(&in_register(_mm256_extracti128_si256::<1>(vector))));
    } else {
        *slot = bytemuck::cast(vector);
    }
}

/// Stops the compiler from merging a conversion with its store. On Zen 3 the merged instruction
/// runs at half the speed of the two.
#[inline(always)]
fn in_register(mut vector: __m128i) -> __m128i {
    // SAFETY: the assembly is only a comment.
    unsafe { asm!("/* {} */", inout(xmm_reg) vector, options(pure, nomem, nostack, preserves_flags)) };
    vector
}

/// Eight `f32` that round to 16 bits as the first eight elements would.
#[inline]
#[target_feature(enable = "avx2,f16c")]
fn eight_to_narrow<S: Element>(source: &[u8]) -> __m256 {
    if exact_in_f32::<S>() {
        return eight_f32::<S>(source);
    }
    let four = |source| {
        let wide = match S::DTYPE {
            DType::F64 => load(source),
            DType::U64 | DType::I64 => long_to_odd_f64::<S>(load(source)),
            _ => four_f64::<S>(source),
        };
        let odd = to_odd(_mm256_castpd_si256(wide), _mm256_set1_epi64x(BEYOND_16_BITS as i64));
        _mm256_cvtpd_ps(_mm256_castsi256_pd(odd))
    };
    _mm256_setr_m128(four(source), four(&source[4 * size_of::<S>()..]))
}

/// The nearest `f32` to each of the first eight elements.
#[inline]
#[target_feature(enable = "avx2,f16c")]
fn eight_f32<S: Element>(source: &[u8]) -> __m256 {
    match S::DTYPE {
        DType::U8 => _mm256_cvtepi32_ps(_mm256_cvtepu8_epi32(_mm_cvtsi64_si128(load(source)))),
        DType::I8 => _mm256_cvtepi32_ps(_mm256_cvtepi8_epi32(_mm_cvtsi64_si128(load(source)))),
        DType::U16 => _mm256_cvtepi32_ps(_mm256_cvtepu16_epi32(load(source))),
        DType::I16 => _mm256_cvtepi32_ps(_mm256_cvtepi16_epi32(load(source))),
        DType::I32 => _mm256_cvtepi32_ps(load(source)),
        DType::U32 => {
            // Both halves are exact, so only their sum is rounded.
            let high = _mm256_cvtepi32_ps(_mm256_srli_epi32::<16>(load(source)));
            let low = _mm256_cvtepi32_ps(_mm256_and_si256(load(source), _mm256_set1_epi32(0xFFFF)));
            _mm256_add_ps(_mm256_mul_ps(high, _mm256_set1_ps(65536.0)), low)
        }
        DType::U64 | DType::I64 => {
            let four = |source| _mm256_cvtpd_ps(long_to_odd_f64::<S>(load(source)));
            _mm256_setr_m128(four(source), four(&source[VECTOR..]))
        }
        DType::F16 => _mm256_cvtph_ps(load(source)),
        DType::BF16 => {
            let bits = _mm256_slli_epi32::<16>(_mm256_cvtepu16_epi32(load(source)));
            let quiet = _mm256_and_si256(is_nan(bits), _mm256_set1_epi32(QUIET_BIT as i32));
            _mm256_castsi256_ps(_mm256_or_si256(bits, quiet))
        }
        DType::F32 => load(source),
        DType::F64 => {
            _mm256_setr_m128(_mm256_cvtpd_ps(load(source)), _mm256_cvtpd_ps(load(&source[VECTOR..])))
        }
        DType::Bool => unreachable!("`covers` leaves it out"),
    }
}

/// The nearest `f64` to each of the first four elements.
#[inline]
#[target_feature(enable = "avx2,f16c")]
fn four_f64<S: Element>(source: &[u8]) -> __m256d {
    match S::DTYPE {
        DType::U8 => _mm256_cvtepi32_pd(_mm_cvtepu8_epi32(_mm_cvtsi32_si128(load(source)))),
        DType::I8 => _mm256_cvtepi32_pd(_mm_cvtepi8_epi32(_mm_cvtsi32_si128(load(source)))),
        DType::U16 => _mm256_cvtepi32_pd(_mm_cvtepu16_epi32(_mm_cvtsi64_si128(load(source)))),
        DType::I16 => _mm256_cvtepi32_pd(_mm_cvtepi16_epi32(_mm_cvtsi64_si128(load(source)))),
        DType::I32 => _mm256_cvtepi32_pd(load(source)),
        DType::U32 => {
            let signed = _mm256_cvtepi32_pd(_mm_xor_si128(load(source), _mm_set1_epi32(i32::MIN)));
            _mm256_sub_pd(signed, _mm256_set1_pd(i32::MIN.into()))
        }
        DType::U64 | DType::I64 => long_to_f64::<S>(load(source)),
        DType::F16 => _mm256_cvtps_pd(_mm_cvtph_ps(_mm_cvtsi64_si128(load(source)))),
        DType::BF16 => {
            let bits = _mm_unpacklo_epi16(_mm_setzero_si128(), _mm_cvtsi64_si128(load(source)));
            _mm256_cvtps_pd(_mm_castsi128_ps(bits))
        }
        DType::F32 => _mm256_cvtps_pd(load(source)),
        DType::Bool | DType::F64 => unreachable!("`covers` leaves them out"),
    }
}

/// AVX2 cannot convert 64-bit integers. So each half is planted in the low digits of a power of
/// two, the powers are taken away exactly, and only the sum of the halves is rounded.
#[inline]
#[target_feature(enable = "avx2")]
fn long_to_f64<S: Element>(values: __m256i) -> __m256d {
    const LOW_POWER: f64 = (1_u128 << 52) as f64;
    const HIGH_POWER: f64 = (1_u128 << 84) as f64;
    // Flipping the sign bit adds 2^63, which makes a signed value unsigned.
    let bias: u64 = if S::DTYPE == DType::I64 { 1 << 63 } else { 0 };
    let low = _mm256_blend_epi32::<0b1010_1010>(values, _mm256_set1_epi64x(LOW_POWER.to_bits() as i64));
    let high_mask = _mm256_set1_epi64x((HIGH_POWER.to_bits() | bias >> 32) as i64);
    let high = _mm256_castsi256_pd(_mm256_xor_si256(_mm256_srli_epi64::<32>(values), high_mask));
    let high = _mm256_sub_pd(high, _mm256_set1_pd(HIGH_POWER + LOW_POWER + bias as f64));
    _mm256_add_pd(high, _mm256_castsi256_pd(low))
}

/// As [`long_to_f64`], but what might not fit is rounded to odd.
#[inline]
#[target_feature(enable = "avx2")]
fn long_to_odd_f64<S: Element>(values: __m256i) -> __m256d {
    let bias = _mm256_set1_epi64x(if S::DTYPE == DType::I64 { 1 << 52 } else { 0 });
    let excess = _mm256_srli_epi64::<53>(_mm256_add_epi64(values, bias));
    let exact = _mm256_cmpeq_epi64(excess, _mm256_setzero_si256());
    let lost = _mm256_andnot_si256(exact, _mm256_set1_epi64x(BEYOND_F64 as i64));
    long_to_f64::<S>(to_odd(values, lost))
}

/// Clears the low bits in `lost`, and sets the next one if any of them was set.
#[inline]
#[target_feature(enable = "avx2")]
fn to_odd(values: __m256i, lost: __m256i) -> __m256i {
    let carry = _mm256_add_epi64(_mm256_and_si256(values, lost), lost);
    _mm256_andnot_si256(lost, _mm256_or_si256(values, carry))
}

/// Leaves each `bf16` in the low half of its lane.
#[inline]
#[target_feature(enable = "avx2")]
fn round_to_bf16(values: __m256) -> __m256i {
    let bits = _mm256_castps_si256(values);
    let odd = _mm256_and_si256(_mm256_srli_epi32::<16>(bits), _mm256_set1_epi32(1));
    let rounded = _mm256_add_epi32(_mm256_add_epi32(bits, _mm256_set1_epi32(0x7FFF)), odd);
    let quiet = _mm256_or_si256(bits, _mm256_set1_epi32(QUIET_BIT as i32));
    _mm256_srli_epi32::<16>(_mm256_blendv_epi8(rounded, quiet, is_nan(bits)))
}

#[inline]
#[target_feature(enable = "avx2")]
fn is_nan(bits: __m256i) -> __m256i {
    let values = _mm256_castsi256_ps(bits);
    _mm256_castps_si256(_mm256_cmp_ps::<_CMP_UNORD_Q>(values, values))
}
