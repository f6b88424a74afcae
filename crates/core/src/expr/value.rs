//! Between JSON and CEL's values.

use std::any::Any;
use std::cmp::Ordering;
use std::collections::HashMap;

use cel::ExecutionError;
use cel::common::traits::Comparer;
use cel::common::types::{
    CelBool, CelDouble, CelDuration, CelInt, CelList, CelMap, CelMapKey, CelNull, CelOptional, CelString,
    CelTimestamp, CelUInt, DOUBLE_TYPE, Type,
};
use cel::common::value::{StaticVal, Val};
use chrono::SecondsFormat;
use stipule_json::{Json, Number};

/// Past this, a double cannot tell neighbouring integers apart.
const EXACT_IN_A_DOUBLE: f64 = 9_007_199_254_740_992.0;

pub(super) fn from_json(json: &Json<'_>) -> Box<dyn Val> {
    match json {
        Json::Null => Box::new(CelNull),
        Json::Bool(value) => Box::new(CelBool::from(*value)),
        Json::Number(number) => from_number(number),
        Json::String(text) => Box::new(CelString::from(text.to_string())),
        Json::Array(items) => Box::new(CelList::from(items.iter().map(from_json).collect::<Vec<_>>())),
        Json::Object(members) => {
            let members =
                members.iter().map(|(name, value)| (CelMapKey::from(name.to_string()), from_json(value)));
            Box::new(CelMap::from(members.collect::<HashMap<_, _>>()))
        }
    }
}

fn from_number(number: &Number<'_>) -> Box<dyn Val> {
    let nearest = number.nearest();
    match (nearest.as_i64(), nearest.as_u64(), nearest.as_f64().unwrap_or_default()) {
        (Some(int), ..) => Box::new(CelInt::from(int)),
        (_, Some(uint), _) => Box::new(CelUInt::from(uint)),
        (.., nearest) if nearest.abs() >= EXACT_IN_A_DOUBLE => {
            Box::new(Huge { digits: number.canonical(), nearest })
        }
        (.., double) => Box::new(CelDouble::from(double)),
    }
}

/// A number that no CEL type holds. It can be a key, be compared and be passed on, but it is never rounded.
#[derive(Clone, Debug)]
pub(super) struct Huge {
    pub digits: String,
    nearest: f64,
}

impl StaticVal for Huge {}

impl Val for Huge {
    fn get_type(&self) -> &Type {
        Self::cel_type()
    }

    fn cel_type() -> &'static Type {
        static TYPE: Type = DOUBLE_TYPE;
        &TYPE
    }

    fn equals(&self, other: &dyn Val) -> bool {
        other.downcast_ref::<Self>().is_some_and(|other| self.digits == other.digits)
    }

    fn as_comparer(&self) -> Option<&dyn Comparer> {
        Some(self)
    }

    fn clone_as_boxed<'v>(&self) -> Box<dyn Val + 'v> {
        Box::new(self.clone())
    }

    fn as_any(&self) -> Option<&dyn Any> {
        Some(self)
    }
}

impl Comparer for Huge {
    fn compare(&self, other: &dyn Val) -> Result<Ordering, ExecutionError> {
        match other.downcast_ref::<Self>() {
            Some(other) if self.digits == other.digits => Ok(Ordering::Equal),
            Some(other) if self.nearest != other.nearest => Ok(self.nearest.total_cmp(&other.nearest)),
            _ => CelDouble::from(self.nearest).compare(other),
        }
    }
}

pub(super) fn to_json(value: &dyn Val) -> Result<Json<'static>, String> {
    let number = |number: serde_json::Number| Ok(Json::Number(number.into()));
    if let Some(text) = value.downcast_ref::<CelString>() {
        Ok(Json::String(text.inner().to_owned().into()))
    } else if let Some(int) = value.downcast_ref::<CelInt>() {
        number((*int.inner()).into())
    } else if let Some(double) = value.downcast_ref::<CelDouble>().map(|double| *double.inner()) {
        // Typed servers refuse `20.0` for an integer.
        let whole =
            (double.fract() == 0.0 && double.abs() < EXACT_IN_A_DOUBLE).then(|| (double as i64).into());
        number(
            whole
                .or_else(|| serde_json::Number::from_f64(double))
                .ok_or("the result is not a finite number")?,
        )
    } else if let Some(boolean) = value.downcast_ref::<CelBool>() {
        Ok(Json::Bool(*boolean.inner()))
    } else if let Some(list) = value.downcast_ref::<CelList>() {
        list.inner().iter().map(|item| to_json(&**item)).collect::<Result<_, _>>().map(Json::Array)
    } else if let Some(map) = value.downcast_ref::<CelMap>() {
        let members = map
            .inner()
            .iter()
            .map(|(key, value)| Ok((key_text(to_json(key.inner())?).into(), to_json(&**value)?)));
        let mut members: stipule_json::Members<'_> = members.collect::<Result<_, String>>()?;
        members.sort_unstable_by(|a, b| a.0.cmp(&b.0));
        Ok(Json::Object(members))
    } else if value.downcast_ref::<CelNull>().is_some() {
        Ok(Json::Null)
    } else if let Some(optional) = value.downcast_ref::<CelOptional>() {
        optional.option().map_or(Ok(Json::Null), to_json)
    } else if let Some(time) = value.downcast_ref::<CelTimestamp>() {
        Ok(Json::String(time.inner().to_rfc3339_opts(SecondsFormat::AutoSi, true).into()))
    } else if let Some(duration) = value.downcast_ref::<CelDuration>() {
        Ok(Json::String(format!("{}s", duration.inner().as_seconds_f64()).into()))
    } else if let Some(uint) = value.downcast_ref::<CelUInt>() {
        number((*uint.inner()).into())
    } else if let Some(huge) = value.downcast_ref::<Huge>() {
        Json::parse(&huge.digits).map(Json::into_owned).map_err(|error| error.to_string())
    } else {
        Err(format!("a {} has no JSON form", value.get_type().name()))
    }
}

/// The text that a value has as a key: 42, 42.0 and "42" are one key.
pub(crate) fn key_text(value: Json<'_>) -> String {
    match value {
        Json::String(text) => text.into_owned(),
        other => other.canonical(),
    }
}
