//! All the rules that hold for one schema.

use std::sync::{Arc, LazyLock};

use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use tripletide_model::vocabulary::expand;
use tripletide_model::{Graph, Term, Triple};

use super::strata::{Unstratified, find_inventors, stratify};
use super::templates::{self, Template};
use super::{Body, Entailment, Role, Rule, lists, steps_of, tables};
use crate::plan::{Slot, Var};

static RDFS_SCHEMA: LazyLock<Vec<Template>> = LazyLock::new(|| templates::read(tables::RDFS_SCHEMA));
static RDFS_INSTANCES: LazyLock<Vec<Template>> = LazyLock::new(|| templates::read(tables::RDFS_INSTANCES));
static OWL_SCHEMA: LazyLock<Vec<Template>> = LazyLock::new(|| templates::read(tables::OWL_SCHEMA));
static OWL_COPIES: LazyLock<Vec<Template>> = LazyLock::new(|| templates::read(tables::OWL_COPIES));
static OWL_INSTANCES: LazyLock<Vec<Template>> = LazyLock::new(|| templates::read(tables::OWL_INSTANCES));
static OWL_EQUALITIES: LazyLock<Vec<Template>> = LazyLock::new(|| templates::read(tables::OWL_EQUALITIES));

/// Rules, specialised to a schema.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct RuleSet {
    pub(super) rules: Vec<Arc<Rule>>,
    /// For each transitive property, the predicate of its single steps.
    pub(super) steps: HashMap<Term, Term>,
    /// Whether `owl:sameAs` has its meaning.
    pub(super) has_equality: bool,
}

impl RuleSet {
    /// The rules that close the schema in `graph`.
    pub fn for_schema(entailment: Entailment, graph: &Graph) -> Self {
        let (templates, is_owl) = match entailment {
            Entailment::None => return Self::default(),
            Entailment::Rdfs => (&RDFS_SCHEMA, false),
            Entailment::OwlRl => (&OWL_SCHEMA, true),
        };
        let transitive = tables::TRANSITIVE_SCHEMA
            .map(|(property, rdfs, owl)| (expand(property), if is_owl { owl } else { rdfs }, None));
        let (mut rules, mut transitive) = (specialise(templates, graph), Vec::from(transitive));
        // Classes that are said to be the same would otherwise have the schema closed twice.
        let same_as = expand("owl:sameAs");
        let has_equality = is_owl && graph.relation(&same_as).is_some();
        if has_equality {
            rules.extend(specialise(&OWL_COPIES, graph));
            transitive.push((same_as, "eq-trans", None));
        }
        Self::new(rules, transitive, has_equality)
    }

    /// The rules about instances that follow from a closed `schema`, together with the user's.
    pub fn for_instances(entailment: Entailment, schema: &Graph, own: &[Rule]) -> Result<Self, Unstratified> {
        let mut transitive = Vec::new();
        let mut rules = match entailment {
            Entailment::None => Vec::new(),
            Entailment::Rdfs => specialise(&RDFS_INSTANCES, schema),
            Entailment::OwlRl => {
                let mut rules = specialise(&OWL_COPIES, schema);
                rules.extend(specialise(&OWL_INSTANCES, schema));
                rules.extend(specialise(&OWL_EQUALITIES, schema));
                rules.extend(lists::specialise(schema).into_iter().map(Arc::new));
                let axioms = schema.matching([
                    None,
                    Some(&expand("rdf:type")),
                    Some(&expand("owl:TransitiveProperty")),
                ]);
                transitive.push((expand("owl:sameAs"), "eq-trans", None));
                transitive.extend(axioms.into_iter().map(|axiom| (axiom[0].clone(), "prp-trp", Some(axiom))));
                rules
            }
        };
        rules.retain(|rule| !has_narrower_class(rule, schema));
        let first_own = rules.len();
        rules.extend(own.iter().cloned().map(Arc::new));
        let mut set = Self::new(rules, transitive, entailment == Entailment::OwlRl);
        if !own.is_empty() {
            find_inventors(&mut set, first_own..first_own + own.len());
            stratify(&mut set)?;
        }
        Ok(set)
    }

    fn new(
        mut rules: Vec<Arc<Rule>>,
        transitive: Vec<(Term, &str, Option<Triple>)>,
        has_equality: bool,
    ) -> Self {
        let mut steps = HashMap::default();
        let variables: Arc<[String]> = ["x", "y", "z"].map(String::from).into();
        let [x, y, z] = [0, 1, 2].map(|number| Slot::Variable(Var(number)));
        for (property, name, axiom) in transitive {
            if steps.insert(property.clone(), steps_of(&property)).is_some() {
                continue;
            }
            let step = [x.clone(), Slot::Constant(steps_of(&property)), y.clone()];
            let path = |from: &Slot, to: &Slot| [from.clone(), Slot::Constant(property.clone()), to.clone()];
            let mut forms =
                vec![(vec![step.clone()], path(&x, &y)), (vec![step.clone(), path(&y, &z)], path(&x, &z))];
            // `x owl:sameAs x` is no premise, so a path that turns back must grow at its other end.
            if name == "eq-trans" {
                forms.push((vec![path(&z, &x), step.clone()], path(&z, &y)));
            }
            for (atoms, head) in forms {
                rules.push(Arc::new(Rule {
                    name: name.into(),
                    head,
                    body: Body { atoms, conditions: Vec::new() },
                    negations: Vec::new(),
                    axioms: axiom.iter().cloned().collect(),
                    variables: Arc::clone(&variables),
                    role: Role::Closing,
                    stratum: 0,
                }));
            }
        }
        let mut set = Self { rules: Vec::new(), steps, has_equality };
        set.rules = rules.into_iter().map(|rule| set.deriving_steps(rule)).collect();
        set
    }

    /// Whatever else derives a transitive property derives a single step of it.
    pub(super) fn deriving_steps(&self, mut rule: Arc<Rule>) -> Arc<Rule> {
        if let Some(step) = rule.head[1].constant().and_then(|property| self.steps.get(property))
            && !rule.role.closes()
        {
            Arc::make_mut(&mut rule).head[1] = Slot::Constant(step.clone());
        }
        rule
    }

    /// Whether running them can end in an error, as only some of the user's can.
    pub fn may_fail(&self) -> bool {
        self.rules.iter().any(|rule| rule.role == Role::Inventing || rule.stratum > 0)
    }

    /// The number of rules.
    pub fn len(&self) -> usize {
        self.rules.len()
    }

    /// Whether there are no rules, and so no reasoning.
    pub fn is_empty(&self) -> bool {
        self.rules.is_empty()
    }
}

/// Whether a rule gives a property's domain or range, and a narrower one leads there anyway.
fn has_narrower_class(rule: &Rule, schema: &Graph) -> bool {
    let ("prp-dom" | "prp-rng", [[property, relation, class]]) = (&*rule.name, &rule.axioms[..]) else {
        return false;
    };
    let subclass = expand("rdfs:subClassOf");
    let is_below = |a: &Term, b: &Term| schema.expiration([a, &subclass, b]).is_some();
    schema.objects(property, relation).iter().any(|other| is_below(other, class) && !is_below(class, other))
}

fn specialise(templates: &[Template], schema: &Graph) -> Vec<Arc<Rule>> {
    let mut rules = Vec::new();
    templates.iter().for_each(|template| template.specialise(schema, &mut rules));
    rules
}
