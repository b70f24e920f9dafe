//! The trace reader: files as people save them, and files that are wrong.

use std::io::{self, Read};

use tenure::trace::{Op, Trace};

const CLEAN: &str = "op,id,bytes\na,7,4096\na,8,100\nf,7,\ns,,\na,9,0\nf,8,\ns,,\n";

fn read(text: &str) -> Trace {
    Trace::read(text.as_bytes()).unwrap()
}

fn refusal(text: &str) -> String {
    Trace::read(text.as_bytes()).unwrap_err().to_string()
}

#[test]
fn a_clean_trace_reads_as_written() {
    let trace = read(CLEAN);
    let requests: Vec<_> =
        trace.requests().iter().map(|r| (r.id, r.bytes, r.outlives_step)).collect();
    assert_eq!(requests, [(7, 4096, false), (8, 100, true), (9, 0, true)]);
    use Op::*;
    assert_eq!(
        trace.ops(),
        [Allocate(0), Allocate(1), Free(0), EndStep, Allocate(2), Free(1), EndStep]
    );
    assert_eq!((trace.steps(), trace.peak_live_bytes()), (2, 4196));
    assert_eq!(trace.never_freed().collect::<Vec<_>>(), [2]);
}

#[test]
fn saved_forms_read_like_the_clean_one() {
    let each_line =
        |change: fn(&str) -> String| CLEAN.lines().map(|line| change(line) + "\n").collect();
    let forms: [String; 17] = [
        CLEAN.replace('\n', "\r\n"),
        CLEAN.replace('\n', "\r"),
        format!("\u{feff}{CLEAN}"),
        CLEAN.replace(',', ";"),
        format!("sep=;\n{}", CLEAN.replace(',', ";")),
        CLEAN.replace(',', "\t"),
        CLEAN.replace(',', " , "),
        CLEAN.to_uppercase(),
        CLEAN.replace("4096", "4.096E+03").replace("100", "1.0000e2"),
        CLEAN.replace('\n', "\n\n,,\n"),
        format!("Run \"7, final; op\n\n,,\n{CLEAN}"),
        CLEAN.trim_end().to_owned(),
        CLEAN.replace(",\n", "\n").replace(",\n", "\n"),
        CLEAN.replace("4096", "4096.0").replace("a,9", "op,id,bytes\n# a note\na,9"),
        each_line(|line| format!("\"{}\"", line.replace(',', "\",\""))),
        each_line(|line| format!(",{line},,")),
        each_line(|line| line.rsplit(',').collect::<Vec<_>>().join(",") + ",note"),
    ];
    for form in forms {
        assert_eq!(read(&form), read(CLEAN), "{form:?}");
    }
    let utf16: Vec<u8> =
        format!("\u{feff}{CLEAN}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_eq!(Trace::read(&utf16[..]).unwrap(), read(CLEAN));
}

#[test]
fn a_last_step_needs_no_mark_and_late_frees_make_no_step() {
    assert_eq!(read("op,id,bytes\na,1,5\ns,,\na,2,5\n").steps(), 2);
    assert_eq!(read("op,id,bytes\na,1,5\ns,,\nf,1,\n").steps(), 1);
    assert_eq!(read("op,id,bytes\n"), Trace::default());
}

#[test]
fn a_wrong_row_is_refused_with_its_line() {
    for (row, message) in [
        ("f,1,", "block 1 was already freed on line 5"),
        ("f,2,", "block 2 is freed, but was never allocated"),
        ("a,1,8", "block 1 was already allocated on line 3"),
        ("f,0,9", "block 0 is freed as 9 bytes, but was allocated as 8"),
        ("x,2,8", "the operation is \"x\""),
        (",2,8", "the operation is \"\""),
        ("a,2,", "`bytes` is \"\""),
        ("a,,8", "`id` is \"\""),
        ("a,2,-8", "`bytes` is \"-8\""),
        ("a,2,4.096", "`bytes` is \"4.096\""),
        ("a,2,4.000", "`bytes` is \"4.000\""),
        ("a,2,1.25E+01", "`bytes` is \"1.25E+01\""),
        ("a,2,1.2E+10", "`bytes` is \"1.2E+10\""),
        ("a,2,18446744073709551616", "`bytes` is"),
        ("a,2,18446744073709551615", "the live blocks add up to more than 2^64 bytes"),
        ("a,2,4,096", "\"096\" is beyond the header's last column"),
        ("a,2,\"8", "a quote is opened and not closed"),
    ] {
        for ending in ["\n", "\r\n", "\r"] {
            let found =
                refusal(&["op,id,bytes", "a,0,8", "a,1,8", "", "f,1,", row, "s,,"].join(ending));
            assert!(found.starts_with(&format!("line 6: {message}")), "{found}");
        }
    }
}

#[test]
fn a_file_without_a_usable_header_is_refused() {
    for text in ["", "a,1,8\n", "op\n", "\0\u{1}\u{2}"] {
        assert!(refusal(text).contains("no header was found"));
    }
    assert_eq!(refusal("title\nop;id\na;1\n"), "line 2: the header has no column named `bytes`");
    assert!(refusal("op,id,bytes,id\n").contains("two columns named `id`"));
}

#[test]
fn endless_input_is_refused() {
    assert!(
        Trace::read(io::repeat(0)).unwrap_err().to_string().contains("longer than 65536 bytes")
    );
    assert!(Trace::read(io::repeat(b'\n')).unwrap_err().to_string().contains("no header"));
    let error = Trace::read(CLEAN.as_bytes().chain(io::repeat(b'1'))).unwrap_err();
    assert_eq!(error.line, 9);
}

#[test]
fn a_refused_request_is_kept_apart_with_its_place_and_its_stack() {
    let rows = "op,id,bytes,label,stack,frames\na,1,10,,,\ns,,\nf,1\n\
                Refused,,99,load,1,load;main\na,2,20,load,1,\n";
    let trace = read(rows);
    let [failure] = trace.failed_requests() else { panic!("one request failed") };
    assert_eq!((failure.event, failure.bytes, &*failure.label), (2, 99, "load"));
    assert_eq!((trace.requests().len(), trace.peak_live_bytes()), (2, 20));
    assert_eq!(trace.stack(1).collect::<Vec<_>>(), ["load", "main"]);
    assert!(refusal("op,id,bytes\nrefused,,\n").contains("line 2"));
}

#[test]
fn the_traces_of_earlier_releases_open_and_are_written_back_alike() {
    let plain = include_str!("plain.csv");
    let trace = read(plain);
    assert_eq!(
        (trace.requests().len(), trace.steps(), trace.peak_live_bytes()),
        (122, 1, 46_796_608)
    );
    let mut written = Vec::new();
    trace.write_csv(&mut written).unwrap();
    assert_eq!(written, plain.as_bytes());

    let trace = read(include_str!("labelled.csv"));
    assert_eq!((trace.requests().len(), trace.peak_live_bytes()), (6, 8_393_218));
    assert_eq!(trace.label(5), "batch (train.py:2)");
    assert_eq!(trace.stack(5).collect::<Vec<_>>(), ["batch (train.py:2)", "<module> (train.py:7)"]);
    let [failure] = trace.failed_requests() else { panic!("one request failed") };
    assert_eq!((failure.bytes, &*failure.label), (90_000_001, "batch (train.py:2)"));
}
