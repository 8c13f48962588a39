//! DataFusion casts the default of `lag` and `lead` to the type of their value, which turns 0.5 into 0 beside
//! integers. Such a default is refused.

use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::common::{DFSchema, Result, plan_err};
use datafusion::logical_expr::simplify::SimplifyContext;
use datafusion::logical_expr::{Expr, ExprSchemable, LogicalPlan};
use datafusion::optimizer::AnalyzerRule;
use datafusion::optimizer::simplify_expressions::ExprSimplifier;

#[derive(Debug)]
pub struct ExactDefaults;

impl AnalyzerRule for ExactDefaults {
    fn name(&self) -> &str {
        "bergy_defaults"
    }

    fn analyze(&self, plan: LogicalPlan, _: &ConfigOptions) -> Result<LogicalPlan> {
        plan.apply_with_subqueries(|node| {
            if let LogicalPlan::Window(window) = node {
                for expr in &window.window_expr {
                    expr.apply(|part| {
                        check(part, window.input.schema()).map(|()| TreeNodeRecursion::Continue)
                    })?;
                }
            }
            Ok(TreeNodeRecursion::Continue)
        })?;
        Ok(plan)
    }
}

fn check(expr: &Expr, schema: &DFSchema) -> Result<()> {
    let Expr::WindowFunction(call) = expr else { return Ok(()) };
    let (name @ ("lag" | "lead"), [value, _, default]) = (call.fun.name(), call.params.args.as_slice())
    else {
        return Ok(());
    };
    let simplifier = ExprSimplifier::new(SimplifyContext::builder().build());
    let Ok(Expr::Literal(default, _)) = simplifier.simplify(default.clone()) else { return Ok(()) };
    let (given, needed) = (default.data_type(), value.get_type(schema)?);
    // A literal beside a floating value is read as that type.
    let can_be_cut = given.is_numeric() && (needed.is_integer() || needed.is_decimal())
        || given.is_temporal() && needed.is_temporal();
    let returned = default.cast_to(&needed).and_then(|cast| cast.cast_to(&given));
    if can_be_cut && returned.is_ok_and(|returned| returned != default) {
        return plan_err!(
            "the default of {name} would be cut to fit the type of its value. CAST the value, or round the default"
        );
    }
    Ok(())
}
