//! The experiment of the IMaRS papers: the time that one slide takes to keep a transitive closure
//! up to date, against the share of the window that changes.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicIsize, Ordering};
use std::time::Instant;

use anyhow::{Result, ensure};
use differential_dataflow::input::Input as _;
use differential_dataflow::operators::Iterate;
use plotters::prelude::*;
use tripletide::workloads::{Scale, Workload};
use tripletide::{Entailment, EventReader, Input, ReadOptions, Term, Triple};
use tripletide_model::vocabulary::expand;
use tripletide_model::{Expiration, Graph};
use tripletide_operators::reason::{Background, Programs, Reasoner, Share, Theory};
use tripletide_queries::plan::{Slot, Var};

use crate::print_heading;

const WINDOW: usize = 150_000;
const PERCENTAGES: [usize; 7] = [1, 2, 5, 10, 20, 50, 100];
/// The slides that are timed, once the window is full.
const SLIDES: usize = 4;
const METHODS: [(&str, Method, RGBColor); 3] = [
    ("Expiration times", with_expirations, BLUE),
    ("Recomputing", from_scratch, BLACK),
    ("Retractions", with_retractions, RED),
];

/// Takes the triples of each slide, and how many slides a window holds. Gives the milliseconds that
/// a slide takes, and the size of the last closure.
type Method = fn(&[Vec<Triple>], usize) -> Result<(f64, isize)>;

pub(crate) fn run(plot: Option<&Path>) -> Result<()> {
    let directory = tempfile::tempdir()?;
    let files = Workload::Social
        .generate(Scale { events: (WINDOW * (1 + SLIDES)) as u64, rate: 1000, seed: 1 }, directory.path())?;
    let events = EventReader::new(Input::file(files.stream)?, &ReadOptions::default()).read_to_end()?;
    let property = agrees_with();

    print_heading(&[
        "Share that changes",
        METHODS[0].0,
        METHODS[1].0,
        METHODS[2].0,
        "Against recomputing",
        "Against retractions",
    ]);
    let mut times = Vec::new();
    for percentage in PERCENTAGES {
        let agreements = |events: &[tripletide::Event]| {
            events
                .iter()
                .flat_map(|event| &event.triples)
                .filter(|triple| triple[1] == property)
                .cloned()
                .collect()
        };
        let slides: Vec<Vec<Triple>> = events
            .chunks(WINDOW * percentage / 100)
            .take(100 / percentage + SLIDES)
            .map(agreements)
            .collect();
        let [ours, recomputing, retractions] =
            METHODS.map(|(_, method, _)| method(&slides, 100 / percentage));
        let [(ours, facts), (recomputing, recomputed), (retractions, retracted)] =
            [ours?, recomputing?, retractions?];
        ensure!(
            facts == recomputed && facts == retracted,
            "the closures differ: {facts}, {recomputed} and {retracted} facts"
        );
        println!(
            "| {percentage}% | {ours:.1} ms | {recomputing:.1} ms | {retractions:.1} ms | {:.1}x | {:.1}x |",
            recomputing / ours,
            retractions / ours
        );
        times.push([ours, recomputing, retractions]);
    }
    plot.map_or(Ok(()), |path| draw(path, &times))
}

fn agrees_with() -> Term {
    Term::iri("http://example.org/agreesWith")
}

fn close(triples: impl Iterator<Item = Triple>) -> Result<Background> {
    let axiom = [agrees_with(), expand("rdf:type"), expand("owl:TransitiveProperty")];
    let theory = Theory {
        entailment: Entailment::OwlRl,
        rules: Arc::default(),
        with_equalities: false,
        keeps_journal: false,
    };
    Ok(Background::close(triples.chain([axiom]).collect::<Graph>(), theory)?)
}

/// Runs every slide, and gives the mean milliseconds of those after the window has filled.
fn time_slides(slides: usize, to_a_window: usize, mut slide: impl FnMut(usize) -> Result<()>) -> Result<f64> {
    (0..to_a_window).try_for_each(&mut slide)?;
    let start = Instant::now();
    (to_a_window..slides).try_for_each(slide)?;
    Ok(start.elapsed().as_secs_f64() * 1e3 / (slides - to_a_window) as f64)
}

fn with_expirations(slides: &[Vec<Triple>], to_a_window: usize) -> Result<(f64, isize)> {
    let schema = close(std::iter::empty())?;
    let observed = [Slot::Variable(Var(0)), Slot::Constant(agrees_with()), Slot::Variable(Var(1))];
    let programs = Programs::new(Arc::clone(schema.rule_set()), schema.graph().clone(), &[observed.into()]);
    let mut reasoner = Reasoner::new(Arc::new(programs), Share::ALL, false);
    let mut facts = 0;
    let time = time_slides(slides.len(), to_a_window, |slide| {
        reasoner.expire(Expiration(slide as i64), |_| facts -= 1);
        reasoner.assert(&slides[slide], Expiration((slide + to_a_window) as i64));
        Ok(reasoner.settle(|_| {}, |change| facts += isize::from(change.before.is_none()))?)
    })?;
    Ok((time, facts))
}

/// The same rule engine, without expirations and without working out what has changed.
fn from_scratch(slides: &[Vec<Triple>], to_a_window: usize) -> Result<(f64, isize)> {
    let mut facts = 0;
    let time = time_slides(slides.len(), to_a_window, |slide| {
        if slide >= to_a_window {
            let closure = close(slides[slide + 1 - to_a_window..=slide].iter().flatten().cloned())?;
            facts = closure
                .graph()
                .read()
                .relation(&agrees_with())
                .map_or(0, |relation| relation.triples() as isize);
        }
        Ok(())
    })?;
    Ok((time, facts))
}

/// Differential's own `iterate` and `distinct`, on the same terms.
fn with_retractions(slides: &[Vec<Triple>], to_a_window: usize) -> Result<(f64, isize)> {
    let slides = slides.to_vec();
    timely::execute_directly(move |worker| {
        let facts = Arc::new(AtomicIsize::new(0));
        let counter = Arc::clone(&facts);
        let (mut input, probe) = worker.dataflow::<usize, _, _>(|scope| {
            let (input, edges) = scope.new_collection::<(Term, Term), isize>();
            let paths = edges.clone().iterate(|scope, paths| {
                let edges = edges.enter(scope);
                let longer = edges
                    .clone()
                    .map(|(from, to)| (to, from))
                    .join_map(paths, |_, from, to| (from.clone(), to.clone()));
                longer.concat(edges).distinct()
            });
            let counted = paths.inspect(move |(_, _, diff)| _ = counter.fetch_add(*diff, Ordering::Relaxed));
            (input, counted.probe().0)
        });
        let time = time_slides(slides.len(), to_a_window, |slide| {
            let leaving = slide.checked_sub(to_a_window).map(|old| (&slides[old], -1));
            for (triples, diff) in leaving.into_iter().chain([(&slides[slide], 1)]) {
                triples.iter().for_each(|[from, _, to]| input.update((from.clone(), to.clone()), diff));
            }
            input.advance_to(slide + 1);
            input.flush();
            worker.step_while(|| probe.less_than(input.time()));
            Ok(())
        })?;
        Ok((time, facts.load(Ordering::Relaxed)))
    })
}

fn draw(path: &Path, times: &[[f64; 3]]) -> Result<()> {
    let area = SVGBackend::new(path, (640, 380)).into_drawing_area();
    area.fill(&WHITE)?;
    let (least, most) = times
        .iter()
        .flatten()
        .fold((f64::MAX, 0.0_f64), |(least, most), time| (least.min(*time), most.max(*time)));
    let mut builder = ChartBuilder::on(&area);
    builder.margin(20).x_label_area_size(45).y_label_area_size(60);
    let shares = (1.0..100.0).log_scale().with_key_points(PERCENTAGES.map(|share| share as f64).into());
    let mut chart = builder.build_cartesian_2d(shares, (least / 2.0..most * 2.0).log_scale())?;
    let mut mesh = chart.configure_mesh();
    mesh.x_desc("Share of the window that changes")
        .y_desc("Milliseconds a slide")
        .label_style(("sans-serif", 15))
        .max_light_lines(0);
    mesh.x_label_formatter(&|share| format!("{share:.0}%"))
        .y_label_formatter(&|time| format!("{time:.0}"))
        .draw()?;
    for (method, (name, _, colour)) in METHODS.into_iter().enumerate() {
        let points = PERCENTAGES.into_iter().zip(times).map(|(share, times)| (share as f64, times[method]));
        let line = chart.draw_series(LineSeries::new(points, colour.stroke_width(2)))?;
        line.label(name)
            .legend(move |(x, y)| PathElement::new([(x, y), (x + 20, y)], colour.stroke_width(2)));
    }
    chart
        .configure_series_labels()
        .position(SeriesLabelPosition::LowerRight)
        .label_font(("sans-serif", 15))
        .background_style(WHITE)
        .draw()?;
    Ok(area.present()?)
}
