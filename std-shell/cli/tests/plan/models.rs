//! Lifetimes from `.tflite` and `.onnx` models.

use std::fs;

use tenure::plan::{Alias, Planner, Problem, onnx, tflite};

use crate::support::{Folder, corpus, sample};

fn listed(problem: &Problem) -> String {
    let rows = problem
        .items()
        .iter()
        .map(|item| format!("{} {:?} {}", item.name, item.lifetime, item.size));
    rows.collect::<Vec<_>>().join(", ")
}

fn shared((problem, aliases): (Problem, Vec<Alias>)) -> String {
    let rows = aliases.iter().map(|alias| {
        let buffer = &problem.items()[alias.buffer];
        format!("{} in {} {:?}", alias.name, buffer.name, buffer.lifetime)
    });
    rows.collect::<Vec<_>>().join(", ")
}

#[test]
fn public_models_have_their_known_figures_and_are_planned_at_the_bound() {
    for (path, row) in [corpus("models/peers.tsv"), corpus("models/onnx.tsv")].concat() {
        let name = &row["model"];
        let output = if name.ends_with("tflite") { "out.tflite" } else { "out.csv" };
        let report = Folder::with(name, fs::read(path).unwrap())
            .plan(&format!("{name} --time-limit 600 -o {output}"));
        let figures =
            ["buffers", "total_bytes", "lower_bound", "height"].map(|key| report[key].to_string());
        let known =
            ["planned_tensors", "sum_of_sizes", "lower_bound", "lower_bound"].map(|key| &*row[key]);
        assert_eq!(figures, known, "{name}");
        if name.ends_with("tflite") {
            assert_eq!(report["greedy_height"].to_string(), row["greedy_by_size"], "{name}");
            assert_eq!(report["embedded"], row["greedy_by_size"] != row["lower_bound"], "{name}");
        }
    }
}

#[test]
fn tflite_subgraphs_run_within_their_operators_lifetime() {
    let file = sample("control.tflite");
    let model = tflite::Model::read(&file).unwrap();
    assert_eq!(
        listed(&model.lifetimes().separate().unwrap()),
        "input 0..2 96, flag 0..11 16, a 1..3 64, b 2..4 64, c 3..5 96, d 4..6 16, flat 5..11 16, \
         chosen 6..17 16, output 11..17 16, then in 7..9 16, then out 8..9 16, else in 9..11 16, \
         else out 10..11 16, test in 12..14 16, test out 13..14 16, body in 14..16 16, \
         square 15..17 16, body out 16..17 16"
    );
    assert_eq!(
        shared(model.lifetimes().in_place().unwrap()),
        "flat in d 4..11, then out in then in 7..9, else out in else in 9..11, \
         square in body in 14..17, body out in body in 14..17"
    );
}

#[test]
fn a_plan_is_embedded_once_and_only_for_its_own_model() {
    let folder = Folder::with("model", sample("control.tflite"));
    let report = folder.plan("model -o out.tflite");
    assert_eq!([&report["height"], &report["greedy_height"]], [176, 240]);
    assert_eq!(report["embedded"], true);
    let embedded = fs::read(folder.path("out.tflite")).unwrap();
    let front = embedded.strip_suffix(&sample("control.tflite")[..]).unwrap();
    assert_eq!(front.len() % 64, 0, "the weights stay aligned");
    folder.refuses("model --in-place -o out.tflite", &["use --kernels"]);
    folder.refuses("model --dim n=1", &["need an .onnx model"]);

    let model = tflite::Model::read(&embedded).unwrap();
    let overlapping = Planner::new().solve(&model.lifetimes().in_place().unwrap().0).unwrap();
    assert!(model.embed(tflite::Runtime::default(), &overlapping).is_err());
}

#[test]
fn inferred_sizes_are_those_that_onnx_runtime_computes() {
    let sizes = String::from_utf8(sample("operators.sizes")).unwrap();
    let sizes: Vec<_> = sizes.lines().map(|line| line.split_once(' ').unwrap()).collect();
    // Only tensors that are read get a buffer, so all are made outputs: field 12 of the graph.
    let mut file = sample("operators.onnx");
    let mut outputs = Vec::new();
    for (name, _) in &sizes {
        outputs.extend(
            [&[12 << 3 | 2, name.len() as u8 + 2, 1 << 3 | 2, name.len() as u8], name.as_bytes()]
                .concat(),
        );
    }
    file.extend(
        [7 << 3 | 2, outputs.len() as u8 | 0x80, (outputs.len() >> 7) as u8]
            .into_iter()
            .chain(outputs),
    );

    let options = onnx::Options::new().dim("batch", 2).dim("width", 13);
    let problem = onnx::read(&file, &options).unwrap().separate().unwrap();
    for (name, size) in sizes {
        let found = problem.items().iter().find(|item| item.name == name);
        let is_constant = ["kernel", "table", "gates", "states"].contains(&name);
        assert_eq!(
            found.map(|item| item.size),
            (!is_constant).then(|| size.parse().unwrap()),
            "{name}"
        );
    }
}

#[test]
fn onnx_subgraphs_keep_what_they_capture_alive() {
    let read = |options| onnx::read(&sample("control.onnx"), &options).unwrap();
    let lifetimes = read(onnx::Options::new().dim("n", 10));
    assert_eq!(
        listed(&lifetimes.separate().unwrap()),
        "x 0..9 40, flag 0..9 1, outer 1..14 40, plus 4..6 40, minus 7..9 40, chosen 2..14 40, \
         round 10..14 8, going 10..14 1, before 10..14 40, seen 11..14 40, after 12..14 40, \
         sum 9..15 40, history 9..15 120, joined/whole 14..15 80"
    );
    // Nothing may overwrite `x`, whose alias the next round reads again, or what a round returns.
    assert_eq!(shared(lifetimes.in_place().unwrap()), "outer in x 0..14");
    let one_branch = read(onnx::Options::new().dim("n", 10).dim("flag", 0)).separate().unwrap();
    assert!(listed(&one_branch).contains("outer 1..11 40, minus 4..6 40, chosen"));
}

#[test]
fn sizes_beyond_32_bits_are_exact() {
    let folder = Folder::with("in.onnx", sample("control.onnx"));
    assert_eq!(folder.plan("in.onnx --dim n=10000000000")["lower_bound"], 360_000_000_009u64);
    folder.refuses("in.onnx --dim n=18446744073709551615", &["\"x\" has more than 2^56 elements"]);
}

#[test]
fn what_an_onnx_model_leaves_open_is_named_with_the_way_out() {
    let folder = Folder::with("in.onnx", sample("open.onnx"));
    folder.refuses("in.onnx", &["tensor \"x\"", "--shape x="]);
    folder.refuses("in.onnx --shape y=1", &["no tensor named \"y\"", "\"x\""]);
    folder.refuses(
        "in.onnx --shape x=3x4",
        &["tensor \"found\"", "NonZero", "--shape found=", "--worst-case"],
    );
    let bound = "in.onnx --shape x=3x4 --worst-case";
    folder.refuses(bound, &["tensor \"counted\"", "values of \"len\"", "--dim"]);
    let bound = format!("{bound} --dim len=8 -o out.csv");
    folder.refuses(&bound, &["\"Mystery\"", r"--shape 'it'\''s new=1x2x3'"]);
    let with = |shape| folder.planner(&bound).args(["--shape", shape]).output().unwrap();
    assert!(String::from_utf8(with("it's new=6").stderr).unwrap().contains("=f32:6'"));
    assert!(with("it's new=f16:6").status.success());
    let problem = tenure::plan::minimalloc::read(folder.text("out.csv").as_bytes()).unwrap();
    assert_eq!(
        listed(&problem),
        "x 0..2 48, len 0..3 8, found 1..4 192, counted 2..4 56, it's new 3..5 12, stored 4..5 20"
    );

    folder.write("in.onnx", sample("operators.onnx"));
    folder.refuses("in.onnx", &["--dim batch=N --dim width=N"]);
    folder
        .refuses("in.onnx --dim size=1", &["no dimension named \"size\"", "\"batch\", \"width\""]);
    folder.refuses(
        "in.onnx --shape image=1x3x9x9 --dim batch=1",
        &["Conv", "\"conv\"", "[1, 3, 9, 9]"],
    );
}

#[test]
fn running_in_place_reports_what_it_saves_and_lists_the_aliases() {
    let folder = Folder::with("in.onnx", sample("control.onnx"));
    let report = folder.plan("in.onnx --dim n=10 --dim flag=1 --in-place -o out.csv");
    assert_eq!(
        [&report["aliases"], &report["separate_lower_bound"], &report["saved_bytes"]],
        [1, 369, 0]
    );
    assert!(
        folder
            .text("out.csv")
            .starts_with("id,lower,upper,size,alignment,aliases,offset\nx,0,11,40,4,outer,")
    );
    for (path, row) in
        corpus("models/onnx.tsv").into_iter().filter(|(_, row)| row["model"].contains("resnet"))
    {
        folder.write("in.onnx", fs::read(path).unwrap());
        // A block's input, its 64 narrow channels and its output, each of 56 x 56 floats.
        let height = 4 * 56 * 56 * (256 + 64 + 256);
        let saved = row["lower_bound"].parse::<u64>().unwrap() - height;
        let report = folder.plan("in.onnx --in-place --time-limit 600");
        assert_eq!([&report["height"], &report["saved_bytes"]], [height, saved]);
    }
}

#[test]
fn a_model_that_is_cut_short_or_is_none_is_refused() {
    let file = sample("control.tflite");
    assert!((0..file.len() - 8).all(|len| tflite::Model::read(&file[..len]).is_err()));
    let folder = Folder::with("cut.onnx", &sample("operators.onnx")[..1000]);
    folder.refuses("cut.onnx", &["cut short"]);
    for (name, cause) in [("empty.onnx", "no graph"), ("empty.tflite", "TFL3")] {
        folder.write(name, "");
        folder.refuses(name, &[cause]);
    }
}
