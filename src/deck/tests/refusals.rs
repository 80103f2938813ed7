//! Each bad deck is refused with its cause, and the right characters are underlined.

use super::*;

/// The characters above the carets.
fn underlined(message: &str) -> String {
    let lines: Vec<_> = message.lines().collect();
    let at = lines.iter().position(|line| line.ends_with('^')).expect(message);
    let pairs = lines[at - 1].chars().zip(lines[at].chars());
    pairs.filter(|&(_, mark)| mark == '^').map(|(c, _)| c).collect()
}

#[track_caller]
fn assert_refused<T>(result: Result<T, DeckError>, culprit: &str, cause: &str) {
    let message = result.err().unwrap_or_else(|| panic!("{culprit} was accepted")).to_string();
    assert!(message.contains(cause), "no {cause:?} in\n{message}");
    assert_eq!(underlined(&message), culprit, "{message}");
}

#[test]
fn a_message_gives_the_place_and_the_way_out() {
    let in_deck = "\
error: quark.light: unknown key `kapa`
 --> deck.toml:5:1
  |
5 | kapa = 0.12
  | ^^^^
  |
  = help: did you mean `kappa`?";
    assert_eq!(parse(&FIRST.replace("kappa", "kapa"), &[]).unwrap_err().to_string(), in_deck);
    let in_override = "\
error: run.backend: unknown value `gpus`
 --> command line:1:19
  |
1 | --set run.backend=gpus
  |                   ^^^^
  |
  = help: did you mean `gpu`?";
    let error = parse(FIRST, &["run.seed=2", "run.backend=gpus"]).unwrap_err();
    assert_eq!(error.to_string(), in_override);
}

#[test]
fn faults_in_the_deck_are_underlined() {
    for (right, wrong, culprit, cause) in [
        ("[quark.light]", "[quarks.light]", "quarks", "did you mean `quark`?"),
        ("[quark.light]", "[quark]", "kappa", "give the table a name"),
        ("[[mesons]]", "[mesons]", "[mesons]", "double brackets"),
        ("\"point\"", "\"Point\"", "\"Point\"", "did you mean `point`?"),
        ("csw = 1.0", "kappa = 0.1", "kappa", "duplicate key `kappa`"),
        ("csw = 1.0", "mass = 0.1", "mass", "both `kappa` and `mass`"),
        ("csw = 1.0", "colour = 3", "colour", "the choices are `action`, `kappa`, `mass`"),
        ("kappa = 0.12", "", "[quark.light]", "one of `kappa` and `mass`"),
        ("kappa = 0.12", "mass = -4", "-4", "diagonal"),
        ("csw = 1.0", "anisotropy = { xi0 = 1e-320 }", "0.12", "diagonal"),
        ("0.12", "0.4\nanisotropy.xi0 = 2.3", "0.4", "diagonal"),
        ("0.12", "\"0.12\"", "\"0.12\"", "found the text `0.12`"),
        ("0.12", "0", "0", "above 0"),
        ("0.12", "0,12", ",", "not valid TOML"),
        ("1.0", "nan", "nan", "finite"),
        ("1.0", "1e999", "1e999", "finite"),
        ("lime\"", "lime\"\nstart = \"hot\"", "start", "both `file` and `start`"),
        ("file = \"weak_field.lime\"", "start = \"hot\"", "\"hot\"", "lattice.size is needed"),
        ("weak_field.lime", r"data\new", r#""data\new""#, "single quotes"),
        ("[gauge]\nfile = \"weak_field.lime\"", "", "[[mesons]]", "no gauge field"),
        ("\"light\"]", "\"lihgt\"]", "\"lihgt\"", "did you mean `light`?"),
        ("\"origin\"", "\"orign\"", "\"orign\"", "did you mean `origin`?"),
        ("source = \"origin\"", "", "[[mesons]]", "mesons.0: the key `source` is missing"),
        ("[source.origin]\ntype = \"point\"", "", "\"origin\"", "define it in [source.NAME]"),
    ] {
        assert_refused(parse(&FIRST.replace(right, wrong), &[]), culprit, cause);
    }
}

#[test]
fn faults_in_overrides_are_underlined() {
    for (set, culprit, cause) in [
        ("run.backend", "run.backend", "KEY=VALUE"),
        ("run.bakend=cpu", "bakend", "did you mean `backend`?"),
        ("rnu.backend=cpu", "rnu", "did you mean `run`?"),
        ("run.seed.x=1", "x", "not a table"),
        ("run.seed=-1", "-1", "an integer from 0"),
        ("run.seed=9223372036854775808", "9223372036854775808", "past 2^63"),
        ("run.threads=2.0", "2.0", "found 2.0"),
        ("run.overwrite=yes", "yes", "true or false"),
        ("lattice.size=[4,6,7,12]", "7", "even integer"),
        ("lattice.size=[4,6,8]", "[4,6,8]", "a list of 4, found a list of 3"),
        ("lattice.force_halos=[z,t]", "[z,t]", "the choices are `x`, `y`, `z`, `t`"),
        ("generate.thermalise=1", "thermalise", "did you mean `thermalize`?"),
        ("generate.configurations=1000000000", "1000000000", "past the limit"),
        ("generate.name=''", "''", "cannot be empty"),
        ("generate.name=..", "..", "start with a dot"),
        ("generate.name=a/b", "a/b", "slash"),
        (r#"generate.name="a\nb""#, r#""a\nb""#, "control character"),
        ("quark.'a/b'.kappa=0.1", "'a/b'", "slash"),
        ("quark.strange.boundary=[1,1,1,2]", "2", "Dirichlet"),
        ("quark.strange.N5=8", "N5", "the choices are `action`"),
        ("quark.strange.Ls=8", "Ls", "did you mean `ls`?"),
        ("quark.strange.solver.columns=13", "13", "from 1 to 12"),
        ("quark.strange.solver.tol=1e-8", "tol", "did you mean `tolerance`?"),
        ("quark.strange.solver.tolerance=1e10", "1e10", "below 1"),
        ("source.far.position=[0,6,0,0]", "6", "y = 6 lies outside"),
        ("sink.point.smear={width=1,steps=1}", "{width=1,steps=1}", "never smeared"),
        ("mesons.2.sink=wide", "2", "no entry 2 among 2"),
        ("mesons.sink=wid", "wid", "did you mean `wide`?"),
        ("mesons.quarks=[strange,strange]", "[strange,strange]", "keep quotes from the shell"),
        ("mesons.channels=['poin']", "'poin'", "did you mean `pion`?"),
        ("mesons.channels=g5gt/g5", "g5gt/g5", "SINK/SOURCE"),
        ("mesons.channels=[]", "[]", "empty"),
        ("dslash_test.reconstruct=[18,9]", "9", "18, 12 or 8"),
        ("dslash_test.clover=rand", "rand", "\"random\""),
        ("dslash_test.host_precision=half", "half", "`double`, `single`"),
        ("vector_test.threads_per_block=48", "48", "multiple of 32"),
    ] {
        assert_refused(parse(FULL, &[set]), culprit, cause);
    }
}

#[test]
fn keys_that_contradict_each_other_are_underlined() {
    let refused = |sets: &[&str], size| parse(CAMPAIGN, sets)?.check_against(size);
    assert_eq!(refused(&[], [4; 4]), Ok(()));
    for (set, culprit, cause) in [
        ("lattice.time_boundary=periodic", "1.25", "only at open boundaries"),
        ("flow.step=0.2", "0.2", "stable"),
        ("flow={time=1e6}", "1e6", "100000 measurements"),
        ("quark.charm.links.type=ape", "[0.75, 0.6, 0.3]", "belongs to hyp"),
        ("source.noise.position=[0,0,0,3]", "3", "open boundary"),
        ("wilson_loops.max=[2,5]", "5", "the 4 sites along t"),
        ("gauge.files=a[", "a[", "no pattern"),
        ("baryons.quarks=['charm','charm']", "['charm','charm']", "a list of 3"),
    ] {
        assert_refused(refused(&[set], [4; 4]), culprit, cause);
    }
    assert_refused(refused(&[], [4, 4, 4, 2]), "\"open\"", "4 time slices");
    assert_refused(parse(FULL, &["gauge.files=*"]), "*", "starts from one configuration");
    let thin = ["generate.action=iwasaki", "lattice.size.0=2"];
    assert_refused(parse(FULL, &thin), "iwasaki", "wrap around");

    let momenta: Vec<_> = (0..2000).map(|n| [n, 0, 0]).collect();
    let many = ["mesons.channels=all", &format!("mesons.momenta={momenta:?}")];
    assert_eq!(refused(&many, [4, 4, 4, 96]), Ok(()));
    assert_refused(refused(&many, [4, 4, 4, 128]), "[[mesons]]", "limit of 100000000");
}

#[test]
fn a_set_of_sources_that_cannot_be_placed_is_refused() {
    let set = "source.set={count=3,position=[0,0,0,'random']}";
    for (change, culprit, cause) in [
        ("source.far.count=2", "2", "have 1 site(s)"),
        ("source.set.count=13", "13", "have 12 site(s)"),
        ("source.set={type='wall',count=2,position=['random',0,0,0]}", "2", "have 1 time slice(s)"),
        ("source.far.position=[0,0,'any',0]", "'any'", "or \"random\""),
        ("source.far.position={of='sit'}", "'sit'", "did you mean `set`?"),
        ("source.far.position={off='set'}", "off", "did you mean `of`?"),
        ("source.far.position={of='far'}", "'far'", "no positions of its own"),
        ("source.far={count=4,position.of='set'}", "4", "only 3 position(s)"),
        ("mesons.source=['far','sit']", "'sit'", "did you mean `set`?"),
        ("mesons.momenta={max_squared=101}", "101", "from 0 to 100"),
    ] {
        assert_refused(parse(FULL, &[set, change]), culprit, cause);
    }
    let sinks = format!("mesons.sink={:?}", ["point", "wide", "bare"]);
    let pairs = "mesons.quarks=[['strange','strange'],['strange','light.1']]";
    let many = ["source.far={count=10000,type='z2'}", &sinks, pairs];
    assert_refused(parse(FULL, &many), "[[mesons]]", "120000 contractions");
}

#[test]
fn a_multigrid_with_unequal_or_too_many_levels_is_refused() {
    for (table, culprit, cause) in [
        ("{blocks=[[2,2,2,2],[2,2,2,2]],vectors=[24]}", "[24]", "2 block(s), but 1 number(s)"),
        ("{vectors=[8,8,8]}", "[8,8,8]", "at most 2 coarse levels"),
    ] {
        let set = format!("quark.strange.solver.multigrid={table}");
        assert_refused(parse(FULL, &[&set]), culprit, cause);
    }
}

#[test]
fn a_sea_that_cannot_be_simulated_is_refused() {
    let deck = "
        lattice.size = [4, 4, 4, 4]
        gauge.start = 'cold'
        generate = { algorithm = 'hmc', beta = 6, thermalize = 1, separation = 1, configurations = 1 }
        quark.light.kappa = 0.12
    ";
    let sea = "generate.hmc.sea=[{quark='light',flavours=2,hasenbusch=[0.1,0.5]}]";
    assert_eq!(parse(deck, &[sea]).unwrap().warnings(), [""; 0]);
    for (set, why) in [
        ("generate.algorithm=heatbath", "has no sea quarks"),
        ("quark.light.links={type='ape',alpha=0.5}", "have no force"),
        ("quark.light.links={type='hyp',alphas=[0.7,0.6,0.3]}", "have no force"),
        ("generate.hmc.sea.0.quark=lihgt", "no quark is called"),
        ("generate.hmc.sea.0.flavours=3", "name the quark in several"),
        ("generate.hmc.sea.0.hasenbusch=[0.5,0.1]", "must rise"),
        ("generate.hmc.sea.0.levels=[0,1]", "has 3 factor(s)"),
        ("generate.hmc.sea.0.levels=[0,1,2]", "levels 0 to 1"),
        ("generate.hmc.sea.0.range=[0.1,9]", "only flavours = 1"),
        ("generate.hmc.sea.0.range=[9,0.1]", "lower bound"),
        ("generate.hmc.inner=[{},{},{},{},{},{}]", "6 levels"),
    ] {
        let refusal = parse(deck, &[sea, set]).unwrap_err().to_string();
        assert!(refusal.contains(why), "{set}: {refusal}");
    }
    let loose = parse(deck, &[sea, "quark.light.solver.tolerance=1e-5"]).unwrap().warnings();
    assert!(loose.len() == 1 && loose[0].contains("may bias"), "{loose:?}");
    for absurd in ["quark.light.kappa=1e-300", "quark.light.anisotropy.xi0=1e-200"] {
        let refusal = parse(deck, &[sea, "generate.hmc.sea.0.flavours=1", absurd]).unwrap_err();
        assert!(refusal.to_string().contains("limit for one flavour"), "{absurd}: {refusal}");
    }
}

#[test]
fn the_lattice_of_a_file_is_checked_later() {
    let size = [4, 4, 4, 8];
    let at = |t: usize| {
        deck(&FIRST.replace("type = \"point\"", &format!("position = [0, 0, 0, {t}]")), &[])
    };
    assert_eq!(at(7).check_against(size), Ok(()));
    assert_refused(at(8).check_against(size), "8", "deck.toml:9:22");
    let stated = deck(FIRST, &["lattice.size=[8,4,4,4]"]);
    assert_refused(stated.check_against(size), "[8,4,4,4]", "the gauge file holds [4, 4, 4, 8]");
}

#[test]
fn input_past_a_limit_is_refused() {
    let list = |n: usize| format!("[{}]", "1,".repeat(n));
    let dotted = "a.".repeat(78);
    for (text, cause) in [
        (String::new(), "asks for nothing"),
        (format!("{FIRST}#{}", "x".repeat(MAX_BYTES)), "limit of 1 MiB"),
        (format!("a = {}{}", "[".repeat(9), "]".repeat(9)), "limit of 8 levels"),
        (format!("a = {}", "[".repeat(100_000)), "limit of 8 levels"),
        (format!("{}a = 1", "a.".repeat(100_000)), "limit of 8 levels"),
        (format!("a = {}1{}", format!("{{{dotted}a = ").repeat(78), "}".repeat(78)), "8 levels"),
        (format!("fill_test.n = {}", list(100_001)), "limit of 100000"),
        ("[[mesons]]\n".repeat(4097), "limit of 4096"),
        ((0..4097).map(|n| format!("[quark.q{n}]\n")).collect(), "limit of 4096"),
        (format!("{} = 1", "k".repeat(65)), "limited to 64 bytes"),
        (format!("fill_test = {{ n = {}, repeats = {} }}", list(100), list(101)), "10000 comb"),
        (format!("[[dslash_test]]\nrepeats = {}\n", list(4000)).repeat(3), "10000 comb"),
    ] {
        let message = parse(&text, &[]).unwrap_err().to_string();
        assert!(
            message.contains(cause) && message.len() < 1000,
            "no {cause:?} in\n{message:.1000}"
        );
    }
    let copied = format!("dslash_test.repeats={}", list(4000));
    let error = parse(&"[[dslash_test]]\n".repeat(4000), &[&copied]).unwrap_err();
    assert!(error.to_string().contains("overrides are past the limit"));
}

#[test]
fn unreadable_files_are_named() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("my deck.toml");
    let error = || Deck::read_text(&path).unwrap_err().to_string();
    assert!(error().contains("cannot read the deck") && error().contains("my deck.toml"));
    std::fs::write(&path, b"[fill_test]\n# 0.1 \xb5s\n").unwrap();
    assert!(error().contains("not UTF-8 text at line 2"));
    File::create(&path).unwrap().set_len(1 << 32).unwrap();
    assert!(error().contains("limit of 1 MiB"));
}
