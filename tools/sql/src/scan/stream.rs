//! Rows that come from no scan of a table: its change feed, and a query's rows with their numbers.

use std::fmt;
use std::sync::Arc;

use bergy::{At, Table};
use datafusion::arrow::array::{Int64Array, RecordBatch};
use datafusion::arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::catalog::TableProvider;
use datafusion::catalog::streaming::StreamingTable;
use datafusion::common::Result;
use datafusion::common::config::ConfigOptions;
use datafusion::execution::{SendableRecordBatchStream, SessionState, TaskContext};
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_plan::execute_stream;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::streaming::PartitionStream;
use futures::{StreamExt, TryStreamExt, stream};

use super::exec::stream_of;
use super::provider::plain_schema;
use crate::fault::external;

/// The rows of [`Table::changes`].
pub fn changes(table: Table, from: At, to: Option<At>) -> Result<Arc<dyn TableProvider>> {
    let feed = table.changes(from.clone(), to.clone()).map_err(external)?;
    provider(Changes { schema: plain_schema(&feed.schema()), table, from, to })
}

#[derive(Debug)]
struct Changes {
    schema: SchemaRef,
    table: Table,
    from: At,
    to: Option<At>,
}

impl PartitionStream for Changes {
    fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    fn execute(&self, context: Arc<TaskContext>) -> SendableRecordBatchStream {
        let feed = self.table.changes(self.from.clone(), self.to.clone());
        stream_of(move || feed, self.schema.clone(), &context)
    }
}

/// The rows of `query`, and a last column `name` that counts them. The query runs as a plan of its own,
/// since DataFusion drops the order of a subquery.
pub fn numbered(query: LogicalPlan, name: &str, state: SessionState) -> Result<Arc<dyn TableProvider>> {
    let columns = query.schema().fields().iter().map(|field| Field::clone(field).with_nullable(true));
    let columns: Vec<_> = columns.chain([Field::new(name, DataType::Int64, false)]).collect();
    provider(Numbered { schema: Arc::new(Schema::new(columns)), query, state })
}

struct Numbered {
    schema: SchemaRef,
    query: LogicalPlan,
    state: SessionState,
}

impl PartitionStream for Numbered {
    fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    fn execute(&self, context: Arc<TaskContext>) -> SendableRecordBatchStream {
        let query = self.query.clone();
        let mut state = self.state.clone();
        // A statement that ran out of memory starts again with other options.
        *state.config_mut().options_mut() = ConfigOptions::clone(context.session_config().options());
        let rows =
            stream::once(async move { execute_stream(state.create_physical_plan(&query).await?, context) });

        let schema = self.schema.clone();
        let mut count = 0;
        let numbered = rows.try_flatten().map(move |batch| {
            let batch = batch?;
            let first = count;
            count += batch.num_rows() as i64;
            let mut columns = batch.columns().to_vec();
            columns.push(Arc::new(Int64Array::from_iter_values(first..count)));
            Ok(RecordBatch::try_new(schema.clone(), columns)?)
        });
        Box::pin(RecordBatchStreamAdapter::new(self.schema.clone(), numbered))
    }
}

impl fmt::Debug for Numbered {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Numbered").field(&self.query).finish()
    }
}

fn provider(rows: impl PartitionStream + 'static) -> Result<Arc<dyn TableProvider>> {
    Ok(Arc::new(StreamingTable::try_new(rows.schema().clone(), vec![Arc::new(rows)])?))
}
