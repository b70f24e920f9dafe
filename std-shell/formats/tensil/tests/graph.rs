//! The graph memory manager. The six examples' figures are those of Tensil's compiler.

use serde_json::json;
use tenure::graph::Arrangement::{Broadcast, Grouped, Plain, Transposed};
use tenure::graph::{
    Architecture, Arrangement, Bank, Convention, DataType, GraphError, Manager, Object, Options,
    Span,
};
use tenure::plan::Planner;

const TARCH: &str = r#"{"data_type": "FP16BP8", "array_size": 8, "dram0_depth": 1048576,
    "dram1_depth": 1048576, "local_depth": 8192, "accumulator_depth": 2048, "simd_registers_depth": 1,
    "stride0_depth": 8, "stride1_depth": 8, "number_of_threads": 1, "thread_queue_depth": 8}"#;

fn configured(
    array_size: u64,
    options: Options,
    change: impl FnOnce(&mut Architecture),
) -> Manager {
    let mut architecture = Architecture::PYNQ_Z1;
    architecture.array_size = array_size;
    change(&mut architecture);
    Manager::new(architecture, options).unwrap()
}

fn manager(array_size: u64) -> Manager {
    configured(array_size, Options::new(), |_| {})
}

fn vectors(object: &Object) -> Vec<u64> {
    object.span().addresses().map(|address| address.vector).collect()
}

fn allocate(manager: &mut Manager, name: &str, len: u64) -> Object {
    manager.allocate(name, &[len], &["next"]).unwrap()
}

fn blend(manager: &mut Manager, name: &str, parts: &[&Span]) -> Object {
    let span: Span = parts.iter().copied().collect();
    manager.blend(name, &[span.len()], span, &["next"]).unwrap()
}

fn finish(manager: &mut Manager, names: &[&str]) {
    names.iter().for_each(|name| drop(manager.consume(name, &["next"]).unwrap()));
    manager.sweep();
}

fn register(manager: &mut Manager, name: &str, shape: &[u64]) {
    let values: Vec<_> = (1..=shape.iter().product()).map(|value: u64| value as f32).collect();
    manager.register(name, shape, values).unwrap();
}

fn written(write: impl FnOnce(&mut Vec<u8>) -> std::io::Result<()>) -> Vec<u8> {
    let mut bytes = Vec::new();
    write(&mut bytes).unwrap();
    bytes
}

fn stream(manager: &Manager) -> String {
    let bytes = written(|out| manager.write_constants(out));
    bytes.iter().map(|byte| format!("{byte:02X}")).collect::<Vec<_>>().join(" ")
}

/// The whole parts of a stream in FP16BP8.
fn scalars(manager: &Manager) -> Vec<u8> {
    written(|out| manager.write_constants(out)).into_iter().skip(1).step_by(2).collect()
}

fn message<T: std::fmt::Debug>(outcome: Result<T, GraphError>) -> String {
    outcome.unwrap_err().to_string()
}

#[test]
fn example_1_sizes() {
    let mut manager = manager(8);
    assert_eq!(manager.dimensions(&[1, 3, 32, 32]).unwrap().vectors(), 1024);
    for (name, shape, len) in [("conv", &[16, 3, 3, 3][..], 144), ("matrix", &[10, 10], 32)] {
        register(&mut manager, name, shape);
        assert_eq!(manager.emit(name, &Plain).unwrap().span().len(), len);
    }
    let rows = manager.dimensions(&[2, 10]).unwrap();
    assert_eq!((rows.vectors(), rows.locate(19), rows.locate(20)), (4, Some((3, 1)), None));
    for shape in [&[][..], &[2, 2, 2], &[0], &[1 << 32, 1 << 32]] {
        assert!(matches!(manager.dimensions(shape), Err(GraphError::BadShape { .. })));
    }
}

#[test]
fn example_2_a_scattered_span() {
    let mut manager = manager(1);
    let first = [("a", 2), ("b", 3), ("c", 2)].map(|(name, len)| allocate(&mut manager, name, len));
    assert_eq!(first.each_ref().map(vectors), [&[0, 1][..], &[2, 3, 4], &[5, 6]]);
    finish(&mut manager, &["a", "c"]);
    assert_eq!(vectors(&allocate(&mut manager, "d", 5)), [0, 1, 5, 6, 7]);
    let usage = manager.usage(Bank::Dram0);
    assert_eq!((usage.max, usage.aggregate), (8, 12));

    assert_eq!(manager.resolve(first[0].span().runs()[0].allocation), Some(&first[0]));
    let plan = Planner::new().solve(&manager.lifetimes(Bank::Dram0).unwrap()).unwrap();
    assert_eq!((plan.offsets().len(), plan.height()), (4, 8));
}

#[test]
fn example_3_a_blend() {
    let mut manager = manager(1);
    let (x, y) = (allocate(&mut manager, "x", 2), allocate(&mut manager, "y", 3));
    blend(&mut manager, "z", &[x.span(), y.span()]);
    finish(&mut manager, &["x", "y"]);
    assert_eq!(manager.consume("x", &[]), Err(GraphError::NoSuchObject("x".into())));
    assert_eq!(vectors(&allocate(&mut manager, "t", 1)), [5]);
    finish(&mut manager, &["z"]);
    assert_eq!(vectors(&allocate(&mut manager, "u", 6)), [0, 1, 2, 3, 4, 6]);
    let usage = manager.figures().variables;
    assert_eq!((usage.max, usage.aggregate), (7, 12));
    assert!(message(manager.blend("late", &[2], x.span().clone(), &[])).contains("holds DRAM0(0)"));
}

#[test]
fn example_4_weights_and_bias() {
    let mut manager = manager(2);
    register(&mut manager, "w", &[3, 2]);
    manager.register("b", &[2], vec![0.5f32, -1.0]).unwrap();
    assert_eq!((manager.figures().utilisation, &*stream(&manager)), (0.0, ""));
    for _ in 0..2 {
        let (weights, bias) = manager.emit_layer("w", &Plain, "b").unwrap();
        assert_eq!((vectors(&bias), vectors(&weights)), (vec![0], vec![1, 2, 3, 4]));
        assert_eq!(stream(&manager), "80 00 00 FF 00 01 00 02 00 03 00 04 00 05 00 06 00 00 00 00");
        manager.sweep();
    }
    let figures = manager.figures();
    assert_eq!(
        (figures.constant_scalars, figures.constants.max, figures.constants.aggregate),
        (8, 5, 5)
    );
    assert_eq!((figures.utilisation, figures.weighted_utilisation()), (0.875, 0.8));
    assert!(figures.to_string().contains("constants max          5 vectors, 10 scalars"));
}

#[test]
fn example_5_constant_options() {
    let emitted = |convention, shape: &[u64], values: &[u8], arrangement: Arrangement| {
        let mut manager = configured(2, Options::new().convention(convention), |_| {});
        manager.register("c", shape, values.iter().map(|&it| f32::from(it)).collect()).unwrap();
        manager.emit("c", &arrangement).unwrap();
        (scalars(&manager), manager.figures().constant_scalars)
    };
    let (onnx, six) = (Convention::Onnx, [1, 2, 3, 4, 5, 6]);
    assert_eq!(emitted(onnx, &[3, 2], &six, Transposed).0, [1, 3, 5, 0, 2, 4, 6, 0]);
    assert_eq!(emitted(onnx, &[2, 1, 1, 1], &[3, 4], Grouped(2)), (vec![3, 0, 0, 4], 4));
    assert_eq!(emitted(onnx, &[3], &[1, 2, 3], Broadcast(vec![2, 3])).0, [1, 2, 3, 1, 1, 2, 3, 1]);

    // Both conventions store H, W, C, Co, with C padded within each position.
    let stored = [1, 2, 0, 0, 3, 4, 0, 0, 5, 6, 0, 0];
    assert_eq!(emitted(onnx, &[2, 1, 1, 3], &[1, 3, 5, 2, 4, 6], Plain).0, stored);
    assert_eq!(emitted(Convention::TensorFlow, &[1, 3, 1, 2], &six, Grouped(1)).0, stored);
    let blocks = [1, 3, 0, 0, 2, 4, 0, 0, 0, 0, 5, 7, 0, 0, 6, 8];
    assert_eq!(emitted(onnx, &[4, 2, 1, 1], &[1, 2, 3, 4, 5, 6, 7, 8], Grouped(2)).0, blocks);
    assert_eq!(emitted(onnx, &[2, 1, 1], &[7, 8], Broadcast(vec![1, 2, 1, 2])).0, [7, 8, 7, 8]);
}

#[test]
fn example_6_encodings() {
    let encoded = |data_type, values: &[f32]| {
        let mut manager = configured(1, Options::new(), |it| it.data_type = data_type);
        manager.register("c", &[values.len() as u64], values.to_vec()).unwrap();
        manager.emit("c", &Plain).unwrap();
        (stream(&manager), manager.figures())
    };
    for (data_type, bytes) in [
        (DataType::Fp8Bp4, "18 F0 02 7F 80"),
        (DataType::Fp16Bp8, "80 01 00 FF 1A 00 FF 7F 00 80"),
        (DataType::Fp18Bp10, "00 06 00 00 00 FC 03 00 66 00 00 00 FF FF 01 00 00 00 02 00"),
        (DataType::Fp32Bp16, "00 80 01 00 00 00 FF FF 9A 19 00 00 00 00 C8 00 00 00 38 FF"),
        (DataType::Float32, "3F C0 00 00 BF 80 00 00 3D CC CC CD 43 48 00 00 C3 48 00 00"),
    ] {
        assert_eq!(encoded(data_type, &[1.5, -1.0, 0.1, 200.0, -200.0]).0, bytes);
    }
    let tie = 1.0f32 / 512.0;
    assert_eq!(
        encoded(DataType::Fp16Bp8, &[tie, -tie, -3.0 * tie, tie.next_down()]).0,
        "01 00 00 00 FF FF 00 00"
    );
    assert_eq!(
        encoded(DataType::Fp8Bp4, &[f32::NAN, f32::INFINITY, f32::NEG_INFINITY]).0,
        "00 7F 80"
    );
    let (_, figures) = encoded(DataType::Fp8Bp4, &[-9.0, -8.0, 8.0, -11.0]);
    let tallies = [figures.clamped_high, figures.clamped_low]
        .map(|it| (it.count, it.largest_excess, it.mean_excess()));
    assert_eq!(tallies, [(1, 0.0625, 0.0625), (2, 3.0, 2.0)]);
}

#[test]
fn splits_pads_and_bridges_leak_nothing() {
    let mut manager = manager(1);
    let x = allocate(&mut manager, "x", 4);
    let low = blend(&mut manager, "low", &[&x.span().slice(0..2)]);
    blend(&mut manager, "high", &[&x.span().slice(2..4)]);
    let y = allocate(&mut manager, "y", 1);
    let view = blend(&mut manager, "view", &[y.span()]);
    blend(&mut manager, "bridge", &[view.span(), &low.span().slice(1..2)]);
    manager.register("zero", &[1], vec![0.0f32]).unwrap();
    let zero = manager.emit("zero", &Plain).unwrap();
    blend(&mut manager, "padded", &[zero.span(), y.span(), zero.span()]);
    for (names, left) in [
        (&["x", "y", "view"][..], 5),
        (&["low"], 4),
        (&["high"], 2),
        (&["bridge"], 1),
        (&["padded"], 0),
    ] {
        finish(&mut manager, names);
        assert_eq!(manager.usage(Bank::Dram0).in_use, left, "after {names:?}");
    }
    assert_eq!(allocate(&mut manager, "next", 5).span().runs()[0].vectors, 0..5);
    assert_eq!(manager.consume("zero", &[]), Ok(zero));
}

#[test]
fn allocations_never_share_a_number_and_huge_ones_are_one_range() {
    let mut manager = configured(1, Options::new(), |it| it.dram0_depth = 1 << 40);
    let huge = allocate(&mut manager, "huge", 1 << 40);
    let temporaries: Vec<_> = (0..70_000).map(|_| manager.temporary("t", &[1]).unwrap()).collect();
    for object in temporaries.iter().chain([&huge]) {
        let [run] = object.span().runs() else { panic!("{object:?}") };
        assert_eq!(manager.resolve(run.allocation), Some(object));
    }
    assert!(manager.consume("t", &[]).is_err());
    assert_eq!(manager.figures().variables.aggregate, 1 << 40);
}

#[test]
fn mistakes_are_refused_and_change_nothing() {
    let mut manager = configured(1, Options::new(), |it| (it.dram0_depth, it.dram1_depth) = (4, 6));
    let x = manager.allocate("x", &[3], &["add", "add"]).unwrap();
    assert_eq!(manager.allocate("x", &[1], &[]), Err(GraphError::NameInUse("x".into())));
    assert_eq!(
        message(manager.allocate("y", &[2], &[])),
        "DRAM0 has 1 free vectors, and \"y\" (allocation 1) needs 2"
    );
    assert!(message(manager.blend("y", &[2], x.span().clone(), &[])).contains("needs 2 vectors"));
    assert!(message(manager.consume("x", &["add", "mul"])).contains("\"mul\" is not among"));
    manager.allocate("unread", &[1], &[]).unwrap();
    manager.consume("x", &["add"]).unwrap();
    manager.sweep();
    assert_eq!((manager.consume("x", &["add"]), manager.usage(Bank::Dram0).in_use), (Ok(x), 3));
    assert_eq!(manager.input("in", &[1], &[]), Err(GraphError::LateInput("in".into())));

    register(&mut manager, "w", &[3, 2]);
    register(&mut manager, "b", &[2]);
    register(&mut manager, "x", &[1]);
    manager.register("axes", &[], vec![7i64]).unwrap();
    assert_eq!(manager.constant::<i64>("axes"), Ok((&[][..], &[7][..])));
    assert!(message(manager.register("bytes", &[1], vec![1u8])).contains("f32, i32 or i64"));
    assert!(message(manager.register("short", &[2], vec![1])).contains("number of values"));
    assert!(message(manager.register("w", &[1], vec![1])).contains("in use"));
    assert!(message(manager.emit("x", &Plain)).contains("in use"));
    assert!(message(manager.emit("axes", &Plain)).contains("of type i64"));
    assert!(message(manager.emit("b", &Transposed)).contains("rank 2"));
    assert!(message(manager.emit_layer("w", &Plain, "b")).contains("DRAM1 has 4 free"));
    assert_eq!((manager.usage(Bank::Dram1).aggregate, &*stream(&manager)), (0, ""));
}

#[test]
fn a_constant_is_emitted_once_for_each_arrangement_under_any_name() {
    let mut manager = manager(2);
    register(&mut manager, "w", &[2, 2]);
    assert_eq!(
        (manager.alias("tied", "w"), manager.alias("none", "absent")),
        (Ok(true), Ok(false))
    );
    let plain = manager.emit("w", &Plain).unwrap();
    assert_eq!(manager.emit("tied", &Plain).as_ref(), Ok(&plain));
    let turned = manager.emit("w", &Transposed).unwrap();
    assert_eq!((turned.name(), scalars(&manager)), ("w#2", vec![1, 2, 3, 4, 1, 3, 2, 4]));
    assert_eq!(
        (manager.consume("tied", &[]), manager.emit("tied", &Transposed)),
        (Ok(plain), Ok(turned))
    );
    assert_eq!(manager.emit("none", &Plain), Err(GraphError::NoSuchConstant("none".into())));
}

#[test]
fn local_holds_the_constants_first_and_arenas_lie_above_the_rest() {
    let options = Options::new().variables_in_local(true).constants_in_local(true);
    let mut manager = configured(1, options, |it| (it.local_depth, it.number_of_threads) = (20, 2));
    register(&mut manager, "early", &[2]);
    register(&mut manager, "late", &[2]);
    let early = manager.emit("early", &Plain).unwrap();
    let (input, hidden) =
        (manager.input("in", &[1], &[]).unwrap(), allocate(&mut manager, "hidden", 3));
    let output = manager.output("out", &[1], &[]).unwrap();
    let starts = [&early, &hidden, &input, &output]
        .map(|it| it.span().addresses().next().unwrap().to_string());
    assert_eq!(starts, ["Local(0)", "Local(2)", "DRAM0(0)", "DRAM0(1)"]);
    assert_eq!(manager.emit("early", &Plain), Ok(early));
    assert_eq!(manager.emit("late", &Plain), Err(GraphError::LateConstant("late".into())));
    assert_eq!(manager.mark_output("hidden"), Err(GraphError::OutputElsewhere("hidden".into())));

    let temporary = manager.temporary("t", &[2]).unwrap();
    let mut parent = manager.arena(Bank::Local);
    assert_eq!(parent.place(&temporary).unwrap().runs()[0].vectors, 5..7);
    let mut total = parent.usage();
    for mut child in [parent.fork(), parent.fork()] {
        assert_eq!(child.place(&temporary).unwrap().runs()[0].vectors, 7..9);
        assert!(message(child.place(&temporary)).starts_with("Local has 1 free"));
        total = total.then(child.usage());
    }
    assert_eq!((total.max, total.aggregate), (4, 6));
}

#[test]
fn the_manifest_and_the_reports_show_scattered_objects() {
    let mut manager = manager(1);
    manager.input("in", &[2], &["next"]).unwrap();
    let kept = allocate(&mut manager, "a\tb", 1);
    manager.output("small", &[1], &[]).unwrap();
    finish(&mut manager, &["in"]);
    let wide = manager.output("wide", &[9], &["later"]).unwrap();
    blend(&mut manager, "backwards", &[kept.span(), &wide.span().slice(0..1)]);
    assert!(manager.mark_output("backwards").is_err());
    finish(&mut manager, &["backwards"]);
    assert_eq!(vectors(&wide.part("row", manager.dimensions(&[2]).unwrap(), 1).unwrap()), [1, 4]);
    register(&mut manager, "c", &[2]);
    manager.emit("c", &Plain).unwrap();

    let manifest = written(|out| manager.write_manifest(out, "net", 80));
    let entry = |name, base, size| json!({ "name": name, "base": base, "size": size });
    let mut arch: serde_json::Value = serde_json::from_str(TARCH).unwrap();
    arch["array_size"] = 1.into();
    let expected = json!({
        "name": "net", "prog": { "file_name": "net.tprog", "size": 80 },
        "consts": [{ "file_name": "net.tdata", "base": 0, "size": 2 }],
        "inputs": [entry("in", 0, 2)],
        "outputs": [entry("wide", 0, 2), entry("small", 3, 1), entry("wide", 4, 7)],
        "arch": arch, "load_consts_to_local": false,
    });
    assert_eq!(serde_json::from_slice::<serde_json::Value>(&manifest).unwrap(), expected);

    assert_eq!(
        String::from_utf8(written(|out| manager.report_objects(out))).unwrap(),
        "name\tshape\tconsumers\taddresses\n\
         \"wide\"\t[9]\t[\"later\"] pinned\tDRAM0(0)..DRAM0(10)\n\
         \"a\\tb\"\t[1]\t[\"next\"]\tDRAM0(2)..DRAM0(2)\n\
         \"small\"\t[1]\t[] pinned\tDRAM0(3)..DRAM0(3)\n\
         \"c\"\t[2]\t[] pinned\tDRAM1(0)..DRAM1(1)\n"
    );
    assert_eq!(
        String::from_utf8(written(|out| manager.report_spans(out))).unwrap(),
        "allocation\tvectors\taddresses\n1\t1\tDRAM0(2)\n2\t1\tDRAM0(3)\n\
         3\t9\tDRAM0(0) DRAM0(1) DRAM0(4) DRAM0(5) DRAM0(6) DRAM0(7) DRAM0(8) DRAM0(9)\n\t\tDRAM0(10)\n\
         4\t2\tDRAM1(0) DRAM1(1)\n"
    );
}

#[test]
fn tracepoints_follow_conditions_and_blends() {
    let mut manager =
        configured(1, Options::new().trace(Bank::Dram0, "in").trace(Bank::Dram1, "w"), |_| {});
    let (input, other) =
        (manager.input("input", &[3], &[]).unwrap(), manager.input("w", &[1], &[]).unwrap());
    register(&mut manager, "weights", &[1]);
    manager.emit("weights", &Plain).unwrap();
    blend(&mut manager, "mixed", &[other.span(), &input.span().slice(2..3)]);
    let inner = allocate(&mut manager, "inner", 1);
    manager.trace(40, &inner);
    let points = manager.tracepoints();
    let heads: Vec<_> =
        points.iter().map(|point| (point.instruction, point.objects[0].0.name())).collect();
    assert_eq!(heads, [(-1, "input"), (-1, "weights"), (40, "inner")]);
    let addresses = input.span().addresses().chain(other.span().addresses());
    let names: Vec<Vec<_>> =
        addresses.map(|address| points[0].at(address).map(Object::name).collect()).collect();
    assert_eq!(names, [&["input"][..], &["input"], &["input", "mixed"], &[]]);
}

#[test]
fn an_architecture_file_is_read_or_refused_with_the_cause() {
    let windows =
        format!("\u{feff}{}", TARCH.replace('\n', "\r\n").replace('}', ", \"note\": []}"));
    assert_eq!(Architecture::read(windows.as_bytes()), Ok(Architecture::PYNQ_Z1));
    for (old, new, cause) in [
        ("\"local_depth\"", "\"local\"", "missing field `local_depth`"),
        ("FP16BP8", "FP16", "`FP18BP10`"),
        ("2048", "-1", "line 2"),
        ("\"array_size\": 8", "\"array_size\": 0", "`array_size` must be"),
        ("threads\": 1", "threads\": 0", "`number_of_threads` must be"),
        ("}", &" ".repeat(1 << 20), "larger than 1 MiB"),
    ] {
        let refusal = message(Architecture::read(TARCH.replace(old, new).as_bytes()));
        assert!(refusal.contains(cause), "{refusal}");
    }
}
