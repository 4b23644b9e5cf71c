//! The identity of each operator, from those of its inputs.

use std::hash::Hash;
use std::mem::discriminant;
use std::sync::Arc;

use datafusion::arrow::array::ArrayRef;
use datafusion::scalar::ScalarValue;
use itertools::Itertools;

use super::term::{Term, hash, hash_unordered};
use super::{Draft, Identifier, Identity};
use crate::catalog::{Lifetime, TEMPORARY_CATALOG};
use crate::expr::{AggregateCall, Column, Expr, SortKey, WindowCall};
use crate::formats::fingerprint;
use crate::plan::{Join, JoinKind, Node, Plan, Scan};
use crate::statistics::history::TableTag;

/// Literal rows with more values than this take too long to hash.
const MAX_LITERAL_VALUES: usize = 10_000;

/// The identity of the topmost operator of `plan`, whose inputs have theirs.
pub fn identity_of(plan: &Plan, identifier: &Identifier) -> Option<Arc<Identity>> {
    let mut draft = Draft::new(identifier);
    let columns = &plan.columns;
    match &plan.node {
        Node::Scan(scan) => draft.scan(scan, identifier)?,
        Node::Values { arrays, rows } => draft.values(columns, arrays, *rows)?,
        Node::Range { start, step, rows } => {
            draft.start_anew(("range", start, step, rows), columns, [Some(0)]);
        }
        Node::Shared(read) => {
            if let Some(original) = &read.stands_for {
                return original.identity.clone();
            }
            let shared = identifier.shared.get(&read.number)?;
            draft.add_whole(shared.subject.fingerprint, shared);
            let sources = read.sources.iter().map(Column::expr).collect_vec();
            draft.project(columns, &sources);
        }
        Node::Filter(conditions) => {
            draft.pass_on(plan.input())?;
            for condition in conditions {
                draft.restrict(condition)?;
            }
        }
        Node::Project(exprs) => {
            draft.pass_on(plan.input())?;
            draft.project(columns, exprs);
        }
        Node::Sort { keys, global } => {
            draft.add(plan.input())?;
            draft.order = draft.order_term(keys).filter(|_| *global);
        }
        Node::Repartition(_) => draft.add(plan.input())?,
        Node::Join(join) => draft.join(join, plan)?,
        Node::Generate { collection, outer } => draft.generate(plan, collection, *outer)?,
        Node::Aggregate { keys, calls } => draft.aggregate(plan, keys, calls)?,
        Node::Window {
            partition,
            order,
            calls,
        } => draft.window(plan, partition, order, calls)?,
        Node::Expand(lists) => draft.expand(plan, lists)?,
        Node::Limit { skip, fetch } => draft.limit(plan, *skip, *fetch)?,
        Node::Union => draft.union(plan)?,
        Node::Loop(recursion) => {
            let fetch = recursion.wanted_rows.fetch();
            draft.recursion(plan, (recursion.is_distinct, fetch))?;
        }
        // A step is never counted, since each round gives other rows. Its identity serves its loop's.
        Node::LoopRead(read) => {
            let positions = read.positions.iter().map(|position| Some(hash(position)));
            draft.start_anew("round", columns, positions);
        }
    }
    Some(draft.finish())
}

impl Draft<'_> {
    /// Makes this a use of one new relation, whose `columns` have these meanings.
    fn start_anew(
        &mut self,
        relation: impl Hash,
        columns: &[Column],
        meanings: impl IntoIterator<Item = Option<u64>>,
    ) {
        self.block = Default::default();
        self.columns.clear();
        let id = self.block.add_relation(hash(relation));
        for (column, meaning) in columns.iter().zip(meanings) {
            if let Some(meaning) = meaning {
                self.columns
                    .insert(column.clone(), Term::column(id, meaning));
            }
        }
    }

    /// Starts from the rows of `input`, in their order.
    fn pass_on(&mut self, input: &Plan) -> Option<()> {
        self.order.clone_from(&input.identity.as_ref()?.order);
        self.add(input)
    }

    /// Starts from the rows of the input of `plan`, and returns their identity.
    fn read_input<'p>(&mut self, plan: &'p Plan) -> Option<&'p Identity> {
        self.add(plan.input())?;
        plan.input().identity.as_deref()
    }

    fn scan(&mut self, scan: &Scan, identifier: &Identifier) -> Option<()> {
        let table = scan.source.table();
        // Under what-if statistics, the user asks how other data would be planned than is there.
        if table.statistics.is_invented || table.has_no_data() {
            return None;
        }
        let is_temporary = table.full_name.catalog == TEMPORARY_CATALOG;
        match table.id {
            Some(id) => _ = self.tables.insert(TableTag::new(id, is_temporary)),
            // A catalog gives no id to a user who may not see the table's statistics.
            None if table.lifetime == Lifetime::Permanent => return None,
            None => {}
        }

        // The storage has the location, the format, the options and a log's version. The partition
        // filters are left out, since the files say what they have kept.
        let storage = serde_json::to_vec(scan.source.storage()).ok()?;
        let schema = table.definition.columns.iter();
        let schema = schema.map(|column| (&column.name, &column.data_type));
        let relation = (
            (table.id, storage, schema.collect_vec()),
            (&scan.defaults.0, scan.source.zone(), identifier.settings),
            files_hash(scan, identifier)?,
        );
        let names = scan.table_columns.iter();
        let meanings = names.map(|column| Some(hash(&column.name)));
        self.start_anew(relation, &scan.table_columns, meanings);
        Some(())
    }

    /// A column of literal rows is known by its values, so the other columns do not matter.
    fn values(&mut self, columns: &[Column], arrays: &[ArrayRef], rows: usize) -> Option<()> {
        if rows.saturating_mul(arrays.len()) > MAX_LITERAL_VALUES {
            return None;
        }
        let meanings = columns.iter().zip(arrays).map(|(column, array)| {
            let values = (0..rows).map(|row| ScalarValue::try_from_array(array, row).ok());
            Some(hash((
                &column.data_type,
                values.collect::<Option<Vec<_>>>()?,
            )))
        });
        self.start_anew(("values", rows), columns, meanings);
        Some(())
    }

    /// A volatile column has no term. It changes no count until something reads it.
    fn project(&mut self, columns: &[Column], exprs: &[Expr]) {
        let outputs = columns.iter().zip(exprs);
        let terms = outputs.filter_map(|(column, expr)| Some((column.clone(), self.term(expr)?)));
        self.columns = terms.collect();
    }

    fn join(&mut self, join: &Join, plan: &Plan) -> Option<()> {
        let (left, right) = (&plan.inputs[0], &plan.inputs[1]);
        match join.kind {
            JoinKind::Inner => {
                self.add(left)?;
                self.add(right)?;
                let mut conditions = join.conditions.iter();
                conditions.try_for_each(|condition| self.restrict(condition))
            }
            JoinKind::Right => {
                self.add(right)?;
                self.attach(join, left)
            }
            JoinKind::Full => self.full_join(join, plan),
            _ => {
                self.add(left)?;
                self.attach(join, right)
            }
        }
    }

    /// No condition passes a full outer join, so each of its sides is a whole, and so is its result.
    fn full_join(&mut self, join: &Join, plan: &Plan) -> Option<()> {
        for side in &plan.inputs {
            let identity = side.identity.as_ref()?;
            self.add_whole(identity.subject.fingerprint, identity);
        }
        let conditions = self.join_conditions(join)?;
        let condition = Term::unordered(discriminant(&join.kind), &conditions);
        self.block.add_condition(condition);

        let (relation, labels) = self.block.fingerprint();
        let terms = plan.columns.iter().map(|column| self.columns.get(column));
        let meanings = terms.map(|term| Some(labels.resolve(term?))).collect_vec();
        self.start_anew(relation, &plan.columns, meanings);
        Some(())
    }

    /// The elements of a row's collection are joined to that row.
    fn generate(&mut self, plan: &Plan, collection: &Expr, outer: bool) -> Option<()> {
        self.add(plan.input())?;
        let id = self.block.add_relation(hash(("elements", outer)));
        let operands = [self.term(collection)?, Term::column(id, "elements")];
        self.block.add_condition(Term::ordered("of", &operands));

        let generated = &plan.columns[plan.input().columns.len()..];
        for (position, column) in generated.iter().enumerate() {
            self.columns
                .insert(column.clone(), Term::column(id, position));
        }
        Some(())
    }

    /// The keys decide the rows. A call matters only to what reads its result.
    fn aggregate(&mut self, plan: &Plan, keys: &[Expr], calls: &[AggregateCall]) -> Option<()> {
        let input = self.read_input(plan)?;
        let resolve = |term: Term| input.labels.resolve(&term);
        let keys = self.terms(keys)?.into_iter().map(resolve).collect_vec();
        let mut meanings = keys.iter().copied().map(Some).collect_vec();
        meanings.extend(calls.iter().map(|call| self.call_term(call).map(resolve)));

        let keys = hash_unordered(keys.into_iter().unique());
        let relation = ("groups", input.subject.fingerprint, keys);
        self.start_anew(relation, &plan.columns, meanings);
        Some(())
    }

    /// A window has the rows of its input. But its results depend on all of them, so a condition
    /// above it is not one below it.
    fn window(
        &mut self,
        plan: &Plan,
        partition: &[Expr],
        order: &[SortKey],
        calls: &[WindowCall],
    ) -> Option<()> {
        let input = plan.input().identity.as_ref()?;
        let id = self.add_whole(input.subject.fingerprint, input);
        let results = &plan.columns[plan.columns.len() - calls.len()..];
        for (column, window) in results.iter().zip(calls) {
            let partition = self.terms(partition);
            let parts = [
                partition.map(|keys| Term::unordered("partition", &keys)),
                self.order_term(order),
                self.call_term(&window.call),
                Some(Term::column(id, window.frame)),
            ];
            if let Some(parts) = parts.into_iter().collect::<Option<Vec<_>>>() {
                let result = Term::ordered("over", &parts);
                self.columns.insert(column.clone(), result);
            }
        }
        Some(())
    }

    fn expand(&mut self, plan: &Plan, lists: &[Vec<Expr>]) -> Option<()> {
        let input = self.read_input(plan)?;
        let meanings = (0..plan.columns.len()).map(|position| {
            let values = self.terms(lists.iter().map(|list| &list[position]))?;
            Some(input.labels.resolve(&Term::ordered("copies", &values)))
        });
        let meanings = meanings.collect_vec();
        let relation = ("copies", input.subject.fingerprint, lists.len());
        self.start_anew(relation, &plan.columns, meanings);
        Some(())
    }

    /// Without an order, it is known how many rows a limit keeps, and not which.
    fn limit(&mut self, plan: &Plan, skip: usize, fetch: Option<usize>) -> Option<()> {
        let input = self.read_input(plan)?;
        let order = input.order.as_ref().map(|keys| input.labels.resolve(keys));
        let columns = plan.columns.iter();
        let meanings = columns.map(|column| order.and(input.meaning(column)));
        let relation = ("first", input.subject.fingerprint, order, skip, fetch);
        self.start_anew(relation, &plan.columns, meanings);
        Some(())
    }

    fn union(&mut self, plan: &Plan) -> Option<()> {
        let mut inputs = self.read_inputs(plan)?;
        inputs.sort_by_key(|(fingerprint, _)| *fingerprint);
        let meanings = (0..plan.columns.len()).map(|position| {
            let parts = inputs.iter().map(|(_, meanings)| meanings[position]);
            parts.collect::<Option<Vec<_>>>().map(hash)
        });
        let parts = inputs.iter().map(|(fingerprint, _)| fingerprint);
        self.start_anew(("union", parts.collect_vec()), &plan.columns, meanings);
        Some(())
    }

    /// Every column of a loop may decide which rows its later rounds give.
    fn recursion(&mut self, plan: &Plan, kind: impl Hash) -> Option<()> {
        let inputs = self.read_inputs(plan)?;
        if inputs.iter().any(|(_, meanings)| meanings.contains(&None)) {
            return None;
        }
        let positions = (0..plan.columns.len()).map(|position| Some(hash(position)));
        self.start_anew(("loop", kind, inputs), &plan.columns, positions);
        Some(())
    }

    /// The fingerprint of each input of `plan`, with the meanings of its columns.
    fn read_inputs(&mut self, plan: &Plan) -> Option<Vec<(u64, Vec<Option<u64>>)>> {
        let mut inputs = Vec::new();
        for input in &plan.inputs {
            let identity = input.identity.as_ref()?;
            self.tables.extend(&identity.subject.tables);
            let meanings = input.columns.iter().map(|column| identity.meaning(column));
            inputs.push((identity.subject.fingerprint, meanings.collect()));
        }
        Some(inputs)
    }
}

/// A hash of the names, sizes, times and tags of the files that a scan reads.
fn files_hash(scan: &Scan, identifier: &Identifier) -> Option<u64> {
    let files = scan.kept_files.as_ref()?;
    let mut known = identifier.file_lists.borrow_mut();
    if let Some((_, hash)) = known.iter().find(|(list, _)| Arc::ptr_eq(list, files)) {
        return Some(*hash);
    }
    let tags = hash_unordered(files.iter().map(|file| hash(&file.tag)));
    let files_hash = hash((fingerprint(files), tags));
    known.push((files.clone(), files_hash));
    Some(files_hash)
}
