//! Drops the nodes that the result does not depend on, and the columns that no reader needs.

use super::{Expr, Node, NodeId, Operator, Step, Var, merged};

pub(crate) fn prune(nodes: &mut [Node], result: NodeId, wanted: Vec<Var>) {
    let mut needed: Vec<Vec<Var>> = vec![Vec::new(); nodes.len()];
    needed[result.0] = wanted;
    nodes[result.0].readers = 1;
    for id in (0..nodes.len()).rev() {
        let (earlier, [node, ..]) = nodes.split_at_mut(id) else { continue };
        if node.readers == 0 {
            continue;
        }
        let all_columns = node.columns.clone();
        let used = merged(std::mem::take(&mut needed[id]));
        // These tell rows apart by all their columns, or pass on the rows that they are given.
        if !matches!(node.operator, Operator::Distinct(_) | Operator::TopK { .. } | Operator::Now(_)) {
            node.columns.retain(|column| used.contains(column));
        }
        let mut wanted = node.columns.clone();
        match &mut node.operator {
            Operator::Values { .. } | Operator::Now(_) | Operator::Star { .. } => {}
            Operator::Union(_) | Operator::Distinct(_) | Operator::TopK { .. } => {}
            Operator::Step { step, .. } => match step {
                Step::Bind(variable, _) if !wanted.contains(variable) => *step = Step::Project,
                Step::Bind(variable, expression) => {
                    wanted.retain(|column| column != variable);
                    wanted.extend(expression.variables());
                }
                _ => wanted.extend(step.reads()),
            },
            Operator::Join { key, filters, .. } => {
                wanted.extend(key.iter().copied().chain(filters.iter().flat_map(Expr::variables)))
            }
            Operator::LeftJoin { key, .. } | Operator::Antijoin { key, .. } => wanted.extend(&*key),
            Operator::Band { values, .. } => wanted.extend(&*values),
            Operator::Aggregate { key, aggregates, .. } => {
                wanted =
                    key.iter().chain(aggregates.iter().flat_map(|(_, a)| &a.arguments)).copied().collect();
            }
            Operator::Reach { .. } | Operator::Identify { .. } => wanted = all_columns,
            Operator::Delay { due, .. } => wanted.push(*due),
        }
        for input in node.operator.inputs() {
            earlier[input.0].readers += 1;
            needed[input.0].extend(&wanted);
        }
    }
}
