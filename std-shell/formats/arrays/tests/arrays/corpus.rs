//! Files that ND4J wrote, from the folder `nd4j` in `TENURE_CORPUS`.

use std::collections::HashMap;
use std::fs;

use tenure::arrays::ArrayFile;
use tenure::dtype::DType;

use crate::support::{CURRENT, rewritten, values};

fn list<T: std::str::FromStr<Err: std::fmt::Debug>>(text: &str) -> Vec<T> {
    text.split(',').map(|number| number.parse().unwrap()).collect()
}

#[test]
fn every_file_reads_as_expected_and_current_ones_are_written_back_unchanged() {
    let Some(corpus) = tenure_test_support::corpus() else { return };
    let folder = corpus.join("nd4j");
    let table = fs::read_to_string(folder.join("expected.tsv")).unwrap();
    let mut lines = table.lines().map(|line| line.split('\t'));
    let columns = lines.next().unwrap();
    let rows: Vec<HashMap<_, _>> =
        lines.map(|cells| columns.clone().zip(cells).collect()).collect();
    assert!(!rows.is_empty());

    for rows in rows.chunk_by(|a, b| a["file"] == b["file"]) {
        let name = rows[0]["file"];
        let bytes = fs::read(folder.join(name)).unwrap();
        let file = ArrayFile::from_bytes(&bytes).expect(name);
        assert_eq!(file.iter().len(), rows.len(), "{name}");
        for (array, row) in file.iter().zip(rows) {
            let dtype = match row["dtype"] {
                "HALF" => DType::F16,
                "FLOAT" => DType::F32,
                "DOUBLE" => DType::F64,
                other => panic!("{name}: a new type, {other}"),
            };
            assert_eq!((array.dtype(), array.shape()), (dtype, &list(row["shape"])[..]), "{name}");
            assert_eq!(array.len().to_string(), row["count"], "{name}");
            let array = array.with_dtype(DType::F64);
            assert_eq!(values::<f64>(&array)[..3], list::<f64>(row["logical_first3"]), "{name}");
            let stored = values::<f64>(&array.in_stored_order());
            assert_eq!(stored[..3], list::<f64>(row["first3"]), "{name}");
            assert_eq!(stored.iter().sum::<f64>(), row["sum"].parse::<f64>().unwrap(), "{name}");
        }
        if rows[0]["mode"] == CURRENT {
            assert!(rewritten(&bytes) == bytes, "{name}");
        }
    }
}
