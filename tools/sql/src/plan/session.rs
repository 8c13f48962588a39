//! How DataFusion is set up.

use std::sync::Arc;

use bergy::Store;
use datafusion::execution::{SessionState, SessionStateBuilder, SessionStateDefaults};
use datafusion::optimizer::Analyzer;
use datafusion::prelude::SessionConfig;

use super::integers::ExactIntegers;
use super::operands::Operands;
use super::overflow::CheckOverflow;
use super::rounding::Rounded;
use super::shifts::ExactDefaults;
use crate::scan::Pages;

pub fn session(store: &Store, rounded: Rounded) -> SessionState {
    let threads = store.threads().max(1);
    let mut config =
        SessionConfig::new().with_target_partitions(threads).set_str("datafusion.execution.time_zone", "UTC");
    // A sort needs room for many batches.
    config = config.with_batch_size((store.memory_limit() / (32 << 10)).clamp(256, 8192));
    let options = config.options_mut();
    // The binder has resolved the names.
    options.sql_parser.enable_ident_normalization = false;
    options.sql_parser.collect_spans = true;
    options.sql_parser.map_string_types_to_utf8view = false;
    options.sql_parser.enable_subquery_sort_elimination = false;
    // Small tables then stay on one thread, and in their order.
    options.execution.use_row_number_estimates_to_optimize_partitioning = true;
    let reserve = &mut options.execution.sort_spill_reservation_bytes;
    *reserve = (*reserve).min(store.memory_limit() / 16 / threads);

    let mut rules = Analyzer::new().rules;
    rules.insert(0, Arc::new(ExactIntegers(rounded)));
    rules.insert(1, Arc::new(Operands));
    rules.push(Arc::new(ExactDefaults));
    rules.push(Arc::new(CheckOverflow));
    let mut planners = SessionStateDefaults::default_expr_planners();
    planners.insert(0, Arc::new(Operands));
    SessionStateBuilder::new_with_default_features()
        .with_config(config)
        .with_analyzer_rules(rules)
        .with_optimizer_rule(Arc::new(Pages))
        .with_expr_planners(planners)
        .build()
}
