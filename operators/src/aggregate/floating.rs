//! A sum of doubles that is exact, and rounded only when it is read.

const DIGIT_BITS: usize = 32;
/// Enough for the 2,098 bits from the least double to the greatest, and for carries beyond.
const DIGITS: usize = 70;

pub(super) struct FloatingSum {
    /// The finite terms, as a multiple of the least double in base 2³², before carrying.
    digits: [i128; DIGITS],
    /// How many terms are NaN, infinity and minus infinity.
    others: [isize; 3],
}

impl Default for FloatingSum {
    fn default() -> Self {
        Self { digits: [0; DIGITS], others: [0; 3] }
    }
}

impl FloatingSum {
    /// Adds a value `times` over, which takes it out again if that is negative.
    #[inline]
    pub(super) fn update(&mut self, value: f64, times: isize) {
        if !value.is_finite() {
            return self.others[if value.is_nan() { 0 } else { 1 + usize::from(value < 0.0) }] += times;
        }
        let (exponent, fraction) =
            ((value.abs().to_bits() >> 52) as usize, value.to_bits() & ((1 << 52) - 1));
        let (shift, significand) =
            if exponent == 0 { (0, fraction) } else { (exponent - 1, fraction | 1 << 52) };
        let shifted = i128::from(significand) << (shift % DIGIT_BITS);
        let times = if value < 0.0 { -times } else { times } as i128;
        for (position, digit) in self.digits[shift / DIGIT_BITS..][..3].iter_mut().enumerate() {
            *digit += i128::from((shifted >> (position * DIGIT_BITS)) as u32) * times;
        }
    }

    /// Adds a product together with the error of rounding it.
    pub(super) fn add_product(&mut self, a: f64, b: f64, times: isize) {
        let product = a * b;
        self.update(product, times);
        self.update(if product.is_finite() { a.mul_add(b, -product) } else { 0.0 }, times);
    }

    /// The nearest double to the sum and `extra`, which is not kept.
    pub(super) fn total_with(&mut self, extra: f64) -> f64 {
        self.update(extra, 1);
        let total = match self.others.map(|count| count > 0) {
            [true, _, _] | [_, true, true] => f64::NAN,
            [_, true, _] => f64::INFINITY,
            [_, _, true] => f64::NEG_INFINITY,
            _ => self.magnitude(1).or_else(|| self.magnitude(-1).map(|magnitude| -magnitude)).unwrap_or(0.0),
        };
        self.update(extra, -1);
        total
    }

    /// The finite terms' sum times `sign`, unless that is negative.
    fn magnitude(&self, sign: i128) -> Option<f64> {
        let mut carry = 0;
        let digits = self.digits.map(|digit| {
            let sum = digit * sign + carry;
            carry = sum >> DIGIT_BITS;
            sum as u32
        });
        let lowest = digits.iter().rposition(|digit| *digit != 0).unwrap_or(0).saturating_sub(3);
        let leading = digits[lowest..][..4]
            .iter()
            .rev()
            .fold(0, |leading, digit| leading << DIGIT_BITS | u128::from(*digit));
        // The last bit is far below those that are kept, and stands for all that is cut off.
        let rounded = (leading | u128::from(digits[..lowest].iter().any(|digit| *digit != 0))) as f64;
        // The scale is applied in two halves, each of which is a normal double.
        let scale = (lowest * DIGIT_BITS) as i64 - 1074;
        let power = |exponent: i64| f64::from_bits(((exponent + 1023) as u64) << 52);
        (carry >= 0).then(|| rounded * power(scale / 2) * power(scale - scale / 2))
    }

    /// The sum as a double, and what that leaves over.
    pub(super) fn parts(&mut self) -> [f64; 2] {
        let high = self.total_with(0.0);
        [high, if high.is_finite() { self.total_with(-high) } else { 0.0 }]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The sum of two doubles is correctly rounded by the processor.
    #[test]
    fn any_two_doubles_add_as_in_hardware_and_a_third_leaves_no_trace() {
        let edges = [
            0.0,
            5e-324,
            f64::MIN_POSITIVE,
            0.1,
            1.0,
            1.0 + f64::EPSILON,
            f64::EPSILON / 2.0,
            3e17,
            1e300,
            f64::MAX,
        ];
        let values: Vec<_> = edges.iter().flat_map(|value| [*value, -value, value / 3.0]).collect();
        for (a, b) in values.iter().flat_map(|a| values.iter().map(move |b| (*a, *b))) {
            let mut sum = FloatingSum::default();
            [(a, 1), (-7e200, 3), (-7e200, -3)]
                .into_iter()
                .for_each(|(value, times)| sum.update(value, times));
            assert_eq!(sum.total_with(b), a + b, "{a:e} + {b:e}");
        }
    }
}
