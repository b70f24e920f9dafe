//! Floats of eight bits or fewer, as the OCP's FP8 and microscaling formats and ONNX define them.

/// Which codes are not numbers.
#[derive(Debug)]
enum Specials {
    /// As IEEE 754 has it: the highest exponent is infinity or NaN.
    Ieee,
    /// Every bit of exponent and mantissa set is NaN.
    AllOnes,
    /// What would be negative zero is NaN.
    NegativeZero,
    None,
}

#[derive(Debug)]
pub(super) struct Minifloat {
    /// Safetensors' name for it, in lower case.
    pub(super) name: &'static str,
    bits: usize,
    exponent_bits: u32,
    mantissa_bits: u32,
    bias: i32,
    specials: Specials,
}

const fn kind(
    name: &'static str,
    bits: usize,
    widths: [u32; 2],
    bias: i32,
    specials: Specials,
) -> Minifloat {
    Minifloat { name, bits, exponent_bits: widths[0], mantissa_bits: widths[1], bias, specials }
}

static ALL: [Minifloat; 6] = [
    kind("f8_e4m3", 8, [4, 3], 7, Specials::AllOnes),
    kind("f8_e5m2", 8, [5, 2], 15, Specials::Ieee),
    kind("f8_e4m3fnuz", 8, [4, 3], 8, Specials::NegativeZero),
    kind("f8_e5m2fnuz", 8, [5, 2], 16, Specials::NegativeZero),
    kind("f8_e8m0", 8, [8, 0], 127, Specials::AllOnes),
    kind("f4", 4, [2, 1], 1, Specials::None),
];

impl Minifloat {
    pub(super) fn named(name: &str) -> Option<&'static Self> {
        ALL.iter().find(|kind| kind.name.eq_ignore_ascii_case(name))
    }

    pub(super) fn size_of(&self, count: usize) -> usize {
        count.div_ceil(8 / self.bits)
    }

    fn value(&self, code: u32) -> f32 {
        let magnitude = code & ((1 << (self.exponent_bits + self.mantissa_bits)) - 1);
        let is_negative = magnitude != code;
        let (steps, highest) = (1 << self.mantissa_bits, (1 << self.exponent_bits) - 1);
        let (exponent, mantissa) = (magnitude / steps, magnitude % steps);
        let fraction = f64::from(mantissa) / f64::from(steps);
        let power =
            |exponent: u32| f64::from_bits(((1023 + exponent as i32 - self.bias) as u64) << 52);
        let value = match self.specials {
            Specials::Ieee if exponent == highest && mantissa == 0 => f64::INFINITY,
            Specials::Ieee if exponent == highest => f64::NAN,
            Specials::AllOnes if exponent == highest && mantissa == steps - 1 => f64::NAN,
            Specials::NegativeZero if is_negative && magnitude == 0 => f64::NAN,
            // A bare exponent has no zero and no subnormal numbers.
            _ if exponent == 0 && self.mantissa_bits > 0 => fraction * power(1),
            _ => (1.0 + fraction) * power(exponent),
        };
        (if is_negative { -value } else { value }) as f32
    }

    /// Widens `count` codes at the start of `buffer` to `f32`, in place. Of two in a byte, the low
    /// half comes first.
    pub(super) fn widen(&self, buffer: &mut [u8], count: usize) {
        let values: [f32; 256] =
            std::array::from_fn(|code| self.value(code as u32 % (1 << self.bits)));
        // From the end, so that no code is overwritten before it is read.
        for index in (0..count).rev() {
            let code =
                if self.bits == 8 { buffer[index] } else { buffer[index / 2] >> (index % 2 * 4) };
            buffer[4 * index..][..4].copy_from_slice(&values[usize::from(code)].to_ne_bytes());
        }
    }
}
