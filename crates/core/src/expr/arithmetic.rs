//! Arithmetic in which integers and decimals mix, and 0.1 + 0.2 is 0.3.

use cel::ExecutionError;
use cel::common::types::{CelDouble, CelInt, CelList, CelUInt};
use cel::common::value::{CowVal, Val};
use rust_decimal::{Decimal, RoundingStrategy};

use super::functions::{Args, Outcome, fault};

#[derive(Clone, Copy)]
pub(super) enum Operator {
    Add,
    Subtract,
    Multiply,
    Divide,
}

#[derive(Clone, Copy)]
enum Number {
    Int(i128),
    Double(f64),
}

impl Number {
    fn of(value: &dyn Val) -> Option<Self> {
        let int = value.downcast_ref::<CelInt>().map(|int| Self::Int((*int.inner()).into()));
        int.or_else(|| value.downcast_ref::<CelDouble>().map(|double| Self::Double(*double.inner())))
            .or_else(|| value.downcast_ref::<CelUInt>().map(|uint| Self::Int((*uint.inner()).into())))
    }

    fn double(self) -> f64 {
        match self {
            Self::Int(int) => int as f64,
            Self::Double(double) => double,
        }
    }

    /// The decimal that a double was written as, which is its shortest spelling.
    fn decimal(self) -> Option<Decimal> {
        match self {
            Self::Int(int) => Decimal::try_from_i128_with_scale(int, 0).ok(),
            Self::Double(double) => Decimal::from_str_exact(&double.to_string()).ok(),
        }
    }

    fn from_decimal(decimal: Decimal) -> Option<Self> {
        decimal.to_string().parse().ok().map(Self::Double)
    }

    fn into_value<'b, 'v>(self) -> Outcome<'b, 'v> {
        match self {
            Self::Int(int) => {
                i64::try_from(int).map(|int| CowVal::owned(CelInt::from(int))).map_err(|_| fault("overflow"))
            }
            Self::Double(double) if double.is_finite() => Ok(CowVal::owned(CelDouble::from(double))),
            Self::Double(_) => Err(fault("overflow")),
        }
    }
}

impl Operator {
    pub fn apply<'b, 'v>(self, args: &Args<'b, 'v>) -> Outcome<'b, 'v> {
        let [left, right] = &**args else { return Err(fault("an operator takes two values")) };
        if let Some((left, right)) = Number::of(&**left).zip(Number::of(&**right)) {
            return self.on_numbers(left, right)?.into_value();
        }
        // Strings, lists, timestamps and durations keep CEL's own meaning.
        let result = match self {
            Self::Add => left.as_adder().map(|left| left.add(&**right)),
            Self::Subtract => left.as_subtractor().map(|left| left.sub(&**right)),
            Self::Multiply | Self::Divide => None,
        };
        let types = || {
            fault(&format!("no arithmetic on a {} and a {}", left.get_type().name(), right.get_type().name()))
        };
        Ok(CowVal::Owned(result.ok_or_else(types)??.into_owned()))
    }

    fn on_numbers(self, left: Number, right: Number) -> Result<Number, ExecutionError> {
        if matches!(self, Self::Divide) && right.double() == 0.0 {
            return Err(fault("division by zero"));
        }
        if let (Number::Int(left), Number::Int(right)) = (left, right) {
            match self {
                Self::Add => return Ok(Number::Int(left + right)),
                Self::Subtract => return Ok(Number::Int(left - right)),
                Self::Multiply => return Ok(Number::Int(left.saturating_mul(right))),
                Self::Divide if left % right == 0 => return Ok(Number::Int(left / right)),
                Self::Divide => {}
            }
        }
        let exact = left.decimal().zip(right.decimal()).and_then(|(left, right)| match self {
            Self::Add => left.checked_add(right),
            Self::Subtract => left.checked_sub(right),
            Self::Multiply => left.checked_mul(right),
            Self::Divide => left.checked_div(right),
        });
        let (left, right) = (left.double(), right.double());
        Ok(exact.and_then(Number::from_decimal).unwrap_or(Number::Double(match self {
            Self::Add => left + right,
            Self::Subtract => left - right,
            Self::Multiply => left * right,
            Self::Divide => left / right,
        })))
    }
}

pub(super) fn sum<'b, 'v>(args: Args<'b, 'v>) -> Outcome<'b, 'v> {
    let not_numbers = || fault("`sum` takes a list of numbers");
    let list = args.first().and_then(|list| list.downcast_ref::<CelList>()).ok_or_else(not_numbers)?;
    let add =
        |total, item: &dyn Val| Operator::Add.on_numbers(total, Number::of(item).ok_or_else(not_numbers)?);
    list.inner().iter().try_fold(Number::Int(0), |total, item| add(total, &**item))?.into_value()
}

/// Rounds halves away from zero: to an integer, or to a number of decimal places.
pub(super) fn round<'b, 'v>(args: Args<'b, 'v>) -> Outcome<'b, 'v> {
    let places = args.get(1).map(|places| u32::try_from(*places.downcast_ref::<CelInt>()?.inner()).ok());
    let rounded = || {
        let decimal = Number::of(&**args.first()?)?.decimal()?;
        let decimal = decimal
            .round_dp_with_strategy(places.unwrap_or(Some(0))?, RoundingStrategy::MidpointAwayFromZero);
        if places.is_some() { Number::from_decimal(decimal) } else { Some(Number::Int(decimal.mantissa())) }
    };
    rounded().ok_or_else(|| fault("`round` takes a number, and optionally a count of places"))?.into_value()
}
