use std::borrow::Cow;
use std::fmt;

/// A JSON number with all its digits.
#[derive(Clone, Debug)]
pub struct Number<'a> {
    nearest: serde_json::Number,
    /// The digits as sent, unless `nearest` is an integer that says the same.
    written: Option<Cow<'a, str>>,
}

impl<'a> Number<'a> {
    pub(crate) fn written(nearest: serde_json::Number, digits: &'a str) -> Self {
        Self { nearest, written: Some(digits.into()) }
    }

    /// The nearest 64-bit integer or float.
    pub fn nearest(&self) -> &serde_json::Number {
        &self.nearest
    }

    /// Whether the exact value is whole, as `1.0` and `1e3` are.
    pub fn is_integer(&self) -> bool {
        !self.nearest.is_f64() || self.decimal().exponent >= 0
    }

    /// One spelling for each exact value: `1.50`, `15e-1` and `1.5` all give `1.5`.
    pub fn canonical(&self) -> String {
        if !self.nearest.is_f64() {
            return self.nearest.to_string();
        }
        let Decimal { sign, digits, exponent } = self.decimal();
        let places = usize::try_from(exponent.unsigned_abs()).unwrap_or(usize::MAX);
        if places > 64 {
            format!("{sign}{digits}e{exponent}")
        } else if exponent >= 0 {
            format!("{sign}{digits}{}", "0".repeat(places))
        } else {
            let padded = format!("{digits:0>width$}", width = places + 1);
            let (whole, fraction) = padded.split_at(padded.len() - places);
            format!("{sign}{whole}.{fraction}")
        }
    }

    pub(crate) fn into_owned(self) -> Number<'static> {
        Number { nearest: self.nearest, written: self.written.map(|digits| digits.into_owned().into()) }
    }

    fn decimal(&self) -> Decimal {
        let text = self.to_string();
        let (sign, unsigned) = text.strip_prefix('-').map_or(("", &*text), |rest| ("-", rest));
        let (mantissa, power) = unsigned.split_once(['e', 'E']).unwrap_or((unsigned, "0"));
        let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
        let all = [whole, fraction].concat();
        let digits = all.trim_matches('0');
        if digits.is_empty() {
            return Decimal { sign: "", digits: "0".to_owned(), exponent: 0 };
        }
        // The parser has refused huge powers, so one that does not fit is a tiny one.
        let power = power.parse::<i64>().unwrap_or(i64::MIN);
        let zeros = all.len() - all.trim_end_matches('0').len();
        let exponent = i128::from(power) + zeros as i128 - fraction.len() as i128;
        Decimal { sign, digits: digits.to_owned(), exponent }
    }
}

/// `digits` times ten to the `exponent`, with no zero at either end of `digits`.
struct Decimal {
    sign: &'static str,
    digits: String,
    exponent: i128,
}

impl From<serde_json::Number> for Number<'_> {
    fn from(nearest: serde_json::Number) -> Self {
        Self { nearest, written: None }
    }
}

impl PartialEq for Number<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.canonical() == other.canonical()
    }
}

impl fmt::Display for Number<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.written {
            Some(digits) => f.write_str(digits),
            None => self.nearest.fmt(f),
        }
    }
}

#[cfg(test)]
mod tests {
    use crate::Json;

    #[test]
    fn equal_values_share_one_spelling_and_unequal_ones_do_not() {
        for (written, canonical, whole) in [
            ("1.50", "1.5", false),
            ("15e-1", "1.5", false),
            ("1E2", "100", true),
            ("100.0", "100", true),
            ("-0", "0", true),
            ("-0.00120", "-0.0012", false),
            ("1.0000000000000000001", "1.0000000000000000001", false),
            ("123456789012345678901234567891", "123456789012345678901234567891", true),
            ("1e-300", "1e-300", false),
        ] {
            let Json::Number(number) = Json::parse(written).unwrap() else { panic!("{written}") };
            assert_eq!((number.canonical().as_str(), number.is_integer()), (canonical, whole));
        }
    }
}
