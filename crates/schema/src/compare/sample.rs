//! Makes values that a schema probably takes, plain ones first and then ones at the edges.

use std::cell::Cell;
use std::iter::{once, once_with};
use std::rc::Rc;

use indexmap::IndexSet;
use serde_json::{Map, Value, json};

use super::case::{Case, Key, Place, count};
use super::keywords::Kind;
use super::strings;
use crate::Schema;
use crate::graph::NodeId;

/// No string or array is made longer than this.
const MAX_LENGTH: usize = 1 << 20;
const MAX_ITEMS: usize = 10_000;
/// Longer than most names, and than most counted repeats in a pattern allow.
const LONG: usize = 300;
const MAX_DEPTH: usize = 12;
/// How many values one search may make, at any depth.
const MAX_VALUES: usize = 2_000;
/// How many values are tried for each member of an object, and for its items in an array.
const VARIETY: usize = 12;

pub(super) type Values<'a> = Box<dyn Iterator<Item = Value> + 'a>;

pub(super) struct Sampler<'s> {
    schema: &'s Schema,
    made: Cell<usize>,
}

impl<'s> Sampler<'s> {
    pub fn new(schema: &'s Schema) -> Self {
        Self { schema, made: Cell::new(0) }
    }

    fn spend(&self) -> bool {
        self.made.replace(self.made.get() + 1) < MAX_VALUES
    }

    /// Values that the subschemas at `place` take: the plainest of each case, then the others.
    pub fn at(&self, place: Place, depth: usize) -> Values<'_> {
        if depth > MAX_DEPTH || !self.spend() {
            return Box::new(std::iter::empty());
        }
        let pass = move |(skip, take)| {
            let place = place.clone();
            let cases = Kind::ALL.into_iter().flat_map(move |kind| place.cases(self.schema, kind)).flatten();
            cases.flat_map(move |case| {
                let values = self.of(case.clone(), Vec::new(), depth).take(8 * VARIETY);
                values
                    .filter(move |value| case.graph.all_accept(&case.place.heads, value))
                    .skip(skip)
                    .take(take)
            })
        };
        Box::new([(0, 1), (1, VARIETY)].into_iter().flat_map(pass))
    }

    /// Values of a case, some of them on either side of the limits in `hints`.
    pub fn of(&self, case: Rc<Case<'s>>, hints: Vec<&'s Value>, depth: usize) -> Values<'_> {
        if let Some(listed) = case.listed() {
            return Box::new(listed.into_iter());
        }
        let own = case.nodes.iter().flat_map(|&id| case.graph.in_place(id));
        let own: Vec<NodeId> = own.flat_map(|id| once(id).chain(case.graph[id].probes.clone())).collect();
        let limits = Limits(own.into_iter().map(|id| case.graph.source(id)).chain(hints).collect());
        let (given, kind) = (limits.given_values(), case.kind);
        let made: Values<'_> = match kind {
            Kind::String => texts(limits),
            Kind::Integer | Kind::Fraction => Box::new(numbers(&limits).into_iter()),
            Kind::Array => self.arrays(case, &limits, depth),
            _ => self.objects(case, &limits, depth),
        };
        Box::new(made.chain(given).take_while(|_| self.spend()).filter(move |value| Kind::of(value) == kind))
    }

    /// An object with the names that it must have, and with all the others too if `is_full`.
    pub fn object(&self, case: &Case<'s>, is_full: bool, depth: usize) -> Map<String, Value> {
        let mut object = Map::new();
        let optional = names(case).into_iter().chain(spare_names(case));
        let declared = names(case).len();
        let wanted = case.least("minProperties").max(if is_full { declared } else { 0 });
        case.required().for_each(|name| self.add(case, &mut object, name, depth));
        for name in optional.take(declared + wanted.min(MAX_ITEMS)) {
            if object.len() < wanted && case.may_take(&Key::Named(name.clone())) {
                self.add(case, &mut object, &name, depth);
            }
        }
        object
    }

    /// Gives the object a member, and those that the member depends on.
    pub fn add(&self, case: &Case<'s>, object: &mut Map<String, Value>, name: &str, depth: usize) {
        if !object.contains_key(name)
            && let Some(value) = self.at(case.member(&Key::Named(name.to_owned())), depth + 1).next()
        {
            self.set(case, object, name, value, depth);
        }
    }

    pub fn set(
        &self,
        case: &Case<'s>,
        object: &mut Map<String, Value>,
        name: &str,
        value: Value,
        depth: usize,
    ) {
        object.insert(name.to_owned(), value);
        let sources = case.nodes.iter().map(|&id| case.graph.source(id));
        let lists = sources
            .flat_map(|source| ["dependentRequired", "dependencies"].map(|key| source.get(key)?.get(name)));
        let needed = lists.flatten().filter_map(Value::as_array).flatten().filter_map(Value::as_str);
        needed.for_each(|name| self.add(case, object, name, depth));
    }

    fn objects(&self, case: Rc<Case<'s>>, limits: &Limits<'s>, depth: usize) -> Values<'_> {
        let least = self.object(&case, false, depth);
        let crowds = limits.sizes(&["maxProperties"], MAX_ITEMS);
        let mentioned = limits.names();
        let first = once(least.clone());
        let others = once_with(move || {
            let full = self.object(&case, true, depth);
            let crowded: Vec<_> = crowds
                .into_iter()
                .map(|size| {
                    let mut object = full.clone();
                    spare_names(&case).take(size).for_each(|name| self.add(&case, &mut object, &name, depth));
                    object
                })
                .collect();
            let odd_names = strings::ASSORTED.map(str::to_owned).into_iter().chain(["x".repeat(LONG)]);
            let tried: IndexSet<_> = names(&case).into_iter().chain(mentioned).chain(odd_names).collect();
            let varied = tried.into_iter().flat_map(move |name| {
                let (case, least, key) = (case.clone(), least.clone(), Key::Named(name.clone()));
                let values =
                    self.at(case.member(&key), depth + 1).take(if case.may_take(&key) { VARIETY } else { 0 });
                values.map(move |value| {
                    let mut object = least.clone();
                    self.set(&case, &mut object, &name, value, depth);
                    object
                })
            });
            once(full).chain(crowded).chain(varied)
        });
        Box::new(first.chain(others.flatten()).map(Value::Object))
    }

    /// An array of this length, whose items differ if they must.
    pub fn array(&self, case: &Case<'s>, length: usize, depth: usize) -> Vec<Value> {
        let (prefix, length) = (case.prefix_length().min(length), length.min(MAX_ITEMS));
        let mut items: Vec<_> =
            (0..prefix).filter_map(|index| self.at(case.item(index), depth + 1).next()).collect();
        if length > prefix {
            let mut rest = self.at(case.item(prefix), depth + 1);
            if case.keywords("uniqueItems").any(|unique| *unique == true) {
                let numbered = (2..MAX_ITEMS).flat_map(|number| [json!(format!("x{number}")), json!(number)]);
                let heads = case.item(prefix).heads;
                for item in rest.chain(numbered.filter(|item| case.graph.all_accept(&heads, item))) {
                    if items.len() == length {
                        break;
                    }
                    items.extend((!items.contains(&item)).then_some(item));
                }
            } else if let Some(item) = rest.next() {
                items.resize(length, item);
            }
        }
        items
    }

    fn arrays(&self, case: Rc<Case<'s>>, limits: &Limits<'s>, depth: usize) -> Values<'_> {
        let least = case.least("minItems");
        let lengths = [least, 1, 2]
            .into_iter()
            .chain(limits.sizes(&["minItems", "maxItems", "maxContains"], MAX_ITEMS));
        let rest = case.item(case.prefix_length());
        let contained = case.nodes.iter().flat_map(|&id| &case.graph[id].probes).map(|&probe| Place {
            heads: rest.heads.iter().copied().chain([probe]).collect(),
            ..Place::default()
        });
        let places: Vec<_> = contained.chain([rest.clone()]).collect();
        let items = places.into_iter().flat_map(move |place| self.at(place, depth + 1).take(VARIETY));
        let whole = case.clone();
        let varied = items.map(move |item| {
            let mut items = self.array(&case, least.saturating_sub(1).max(case.prefix_length()), depth);
            items.push(item);
            items
        });
        Box::new(lengths.map(move |length| self.array(&whole, length, depth)).chain(varied).map(Value::Array))
    }
}

fn names(case: &Case<'_>) -> Vec<String> {
    let names = case.lenders().into_iter().flat_map(|id| case.graph[id].names());
    names.collect::<IndexSet<_>>().into_iter().map(str::to_owned).collect()
}

/// Names that the case does not declare, those that fit its `propertyNames` and patterns first.
pub(super) fn spare_names(case: &Case<'_>) -> impl Iterator<Item = String> + use<> {
    let limits = Limits(case.keywords("propertyNames").collect());
    let listed = limits.given_values().into_iter().filter_map(|name| name.as_str().map(str::to_owned));
    let patterns =
        case.nodes.iter().flat_map(|&id| &case.graph[id].patterns).map(|(_, id)| case.graph.label(*id));
    let patterns = limits.texts("pattern").map(str::to_owned).chain(patterns);
    let fitting: Vec<_> =
        listed.chain(patterns.flat_map(|pattern| strings::matching(&pattern, &[]))).collect();
    fitting.into_iter().chain((1..).map(|number| format!("other{number}")))
}

/// Subschemas whose keywords suggest values to try.
struct Limits<'s>(Vec<&'s Value>);

impl<'s> Limits<'s> {
    fn values(&self, keyword: &str) -> impl Iterator<Item = &'s Value> {
        self.0.iter().filter_map(move |schema| schema.get(keyword))
    }

    fn texts(&self, keyword: &str) -> impl Iterator<Item = &'s str> {
        self.values(keyword).filter_map(Value::as_str)
    }

    /// Each size that the keywords give, and those beside it.
    fn sizes(&self, keywords: &[&str], most: usize) -> Vec<usize> {
        let sizes = keywords.iter().flat_map(|keyword| self.values(keyword)).filter_map(count);
        sizes.filter(|size| *size < most).flat_map(|size| [size, size + 1, size.saturating_sub(1)]).collect()
    }

    fn names(&self) -> Vec<String> {
        let required =
            self.values("required").filter_map(Value::as_array).flatten().filter_map(Value::as_str);
        let declared = self.values("properties").filter_map(Value::as_object).flat_map(Map::keys);
        required.map(str::to_owned).chain(declared.cloned()).collect()
    }

    fn given_values(&self) -> Vec<Value> {
        let lists = self.values("enum").chain(self.values("examples")).filter_map(Value::as_array).flatten();
        lists.chain(self.values("const")).chain(self.values("default")).cloned().collect()
    }
}

fn texts(limits: Limits<'_>) -> Values<'_> {
    let formatted: Vec<_> =
        limits.texts("format").flat_map(strings::in_format).map(|text| (*text).to_owned()).collect();
    let plain = formatted.clone().into_iter().chain(["x".to_owned()]);
    let others = once_with(move || {
        let lengths = limits.sizes(&["minLength", "maxLength"], MAX_LENGTH);
        let short: Vec<_> =
            lengths.iter().copied().filter(|length| *length <= MAX_ITEMS).chain([LONG]).collect();
        let matching: Vec<_> =
            limits.texts("pattern").flat_map(|pattern| strings::matching(pattern, &short)).collect();
        let stems: Vec<_> = formatted.into_iter().take(1).chain([String::new(), "-".to_owned()]).collect();
        let sized = lengths.into_iter().flat_map(move |length| {
            stems
                .clone()
                .into_iter()
                .map(move |stem| stem.chars().chain(std::iter::repeat('x')).take(length).collect())
        });
        matching.into_iter().chain(strings::ASSORTED.map(str::to_owned)).chain(sized)
    });
    Box::new(plain.chain(others.flatten()).map(Value::String))
}

fn numbers(limits: &Limits<'_>) -> Vec<Value> {
    let keywords = ["minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"];
    let bounds: Vec<f64> =
        keywords.iter().flat_map(|keyword| limits.values(keyword)).filter_map(Value::as_f64).collect();
    let mut numbers = vec![1.0, 1.5, 0.0, 0.5, -1.0, -0.5, 2.0, 3.0];
    for &bound in &bounds {
        numbers.extend([0.0, 1.0, -1.0, 0.5, -0.5, 0.001, -0.001].map(|offset| bound + offset));
        numbers.extend([bound.floor(), bound.ceil(), bound * 2.0]);
        numbers.extend(bounds.iter().map(|other| bound.midpoint(*other)));
    }
    for step in limits.values("multipleOf").filter_map(Value::as_f64) {
        let near = bounds.iter().chain(&[0.0]).map(|bound| (bound / step).round());
        numbers.extend(near.flat_map(|times| [1.0, 0.0, -1.0, 2.0, 3.0].map(|more| (times + more) * step)));
    }
    let as_json = |number: f64| match number as i64 {
        whole if whole as f64 == number && whole != i64::MAX => json!(whole),
        _ => json!(number),
    };
    numbers.into_iter().map(as_json).collect()
}
