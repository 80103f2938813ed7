//! Files that other programs wrote, against what we write of their links.

use std::path::PathBuf;

use serde_json::{Value, from_value};

use super::*;

/// The folder of the samples, and their expected values.
fn samples() -> (PathBuf, Value) {
    let default = Path::new(env!("CARGO_MANIFEST_DIR")).join("../shared/data");
    let folder = std::env::var_os("LATQCD_TEST_DATA").map_or(default, PathBuf::from);
    let json = fs::read(folder.join("expected.json")).unwrap();
    (folder, serde_json::from_slice(&json).unwrap())
}

#[test]
#[ignore = "needs the reference data"]
fn data_real_links_are_written_back_with_their_writers_bytes_and_checksums() {
    let (folder, expected) = samples();
    let copy = stored(b"");
    let files = expected["files"].as_array().unwrap();
    assert!(files.len() >= 14);
    for sample in files {
        let path = folder.join(sample["file"].as_str().unwrap());
        on_grid(from_value(sample["lattice"].clone()).unwrap(), WHOLE, |lattice| {
            let Loaded { gauge, format, encoding, checksums, .. } =
                open_and_load(&path, lattice).unwrap();
            write_gauge(copy.path(), Target { format, encoding }, &gauge).unwrap();
            assert_eq!(open_and_load(copy.path(), lattice).unwrap().checksums, checksums);

            let length = lattice.geometry().volume() * encoding.site_bytes();
            let [theirs, ours] = [&path, copy.path()].map(|path| {
                let file = GaugeFile::open(path, Some(format), None, lattice.comm()).unwrap();
                fs::read(path).unwrap()[file.readings().first.offset as usize..][..length].to_vec()
            });
            assert!(ours == theirs, "{path:?}");
        });
    }
}

#[test]
#[ignore = "needs the reference data"]
fn data_our_records_are_those_of_chroma_and_a_logical_name() {
    let (folder, _) = samples();
    let outline = |bytes: &[u8]| -> Vec<_> {
        let starts = (0..bytes.len()).filter(|&at| bytes[at..].starts_with(&lime::MAGIC));
        starts.map(|at| [&bytes[at..][..8], &bytes[at + 16..][..128]].concat()).collect()
    };
    let theirs = outline(&fs::read(folder.join("weak_field.lime")).unwrap());
    assert_eq!(theirs.len(), 7);
    let mut ours = outline(&written(Format::Ildg));
    assert!(ours.remove(5)[8..].starts_with(b"ildg-data-lfn\0"));
    assert_eq!(ours, theirs);
}

#[test]
#[ignore = "needs the reference data"]
fn data_fat_and_long_links_have_the_traces_of_the_records() {
    use crate::gauge::tests::plain::{PlainGauge, link, planes, rectangle, trace};
    use crate::reference::Reference;
    use crate::staggered::Scheme;

    let (folder, expected) = samples();
    let all: Value =
        serde_json::from_slice(&fs::read(folder.join("expected_actions.json")).unwrap()).unwrap();
    assert_eq!(all["links"].as_array().unwrap().len(), 3);
    for record in all["links"].as_array().unwrap() {
        let sample = expected["files"]
            .as_array()
            .unwrap()
            .iter()
            .find(|sample| sample["file"] == record["file"]);
        let size = from_value(sample.unwrap()["lattice"].clone()).unwrap();
        let [u0, naik_epsilon, tolerance] =
            ["u0", "naik_epsilon", "tol"].map(|key| record[key].as_f64().unwrap());
        let scheme = if record["action"] == "hisq" {
            Scheme::Hisq { naik_epsilon }
        } else {
            Scheme::Asqtad { u0 }
        };
        on_grid(size, WHOLE, |lattice| {
            let path = folder.join(record["file"].as_str().unwrap());
            let geometry = lattice.geometry();
            let thin = open_and_load(&path, lattice).unwrap().gauge.export().unwrap();
            let links = Reference::new(geometry, lattice.comm(), &thin, [1.0; 4], [0.0; 4], 1.0)
                .staggered_links(scheme);
            let [fat, long] = [links.fat, links.long].map(|links| {
                let matrices = (0..4 * geometry.volume())
                    .flat_map(|n| links[n % 4][n / 4 * 18..][..18].to_vec());
                Vec::from_iter(matrices)
            });
            let sites = 0..geometry.volume();
            let plain = PlainGauge::new(size, false, &fat);
            let mean = |count: f64, on: &dyn Fn(usize) -> f64| {
                sites.clone().map(on).sum::<f64>() / (3.0 * count * sites.len() as f64)
            };
            let link_trace =
                |links: &[f64]| mean(4.0, &|x| (0..4).map(|mu| trace(link(links, x, mu)).re).sum());
            let plaquette = mean(6.0, &|x| {
                planes().map(|(mu, nu)| trace(plain.path(x, &rectangle((mu, 1), (nu, 1)))).re).sum()
            });
            let wanted: [f64; 3] = from_value(record["values"].clone()).unwrap();
            for (got, wanted) in
                [link_trace(&fat), plaquette, link_trace(&long)].into_iter().zip(wanted)
            {
                assert!((got - wanted).abs() < tolerance, "{got} for {wanted} in {}", record["id"]);
            }
        });
    }
}
