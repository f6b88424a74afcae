//! The catalogue of rules, one to a file.

mod absent_argument;
mod catch_all_error;
mod contradicted_effect;
mod contradicted_schema;
mod empty_only_map;
mod invalid_call;
mod invalid_default;
mod invalid_example;
mod long_prefixed_name;
mod missing_effect;
mod near_identical_tools;
mod number_without_unit;
mod omnibus_tool;
mod prerequisite_cycle;
mod recipe_in_prose;
mod rejected_name;
mod rejected_schema;
mod retired_name;
mod shouting;
mod token_cost;
mod undescribed_argument;
mod unknown_result_path;
mod unobtainable_fact;
mod unreachable_outcome;
mod unusable_tool;

use super::Rule;

/// Every rule: those for the contract, then for definitions, then for prompts.
pub const RULES: &[Rule] = &[
    missing_effect::RULE,
    catch_all_error::RULE,
    unobtainable_fact::RULE,
    prerequisite_cycle::RULE,
    unreachable_outcome::RULE,
    unknown_result_path::RULE,
    unusable_tool::RULE,
    empty_only_map::RULE,
    invalid_default::RULE,
    invalid_example::RULE,
    rejected_name::RULE,
    rejected_schema::RULE,
    long_prefixed_name::RULE,
    omnibus_tool::RULE,
    near_identical_tools::RULE,
    undescribed_argument::RULE,
    number_without_unit::RULE,
    absent_argument::RULE,
    contradicted_schema::RULE,
    contradicted_effect::RULE,
    recipe_in_prose::RULE,
    shouting::RULE,
    token_cost::RULE,
    retired_name::RULE,
    invalid_call::RULE,
];
