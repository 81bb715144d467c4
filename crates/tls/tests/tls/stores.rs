//! Each format of keys and certificates, and what is said about those that cannot be used.

use std::fs;

use odraz_settings::Properties;
use odraz_testkit::pki::keytool;
use odraz_tls::inline_stores;

use super::*;

fn inlined(pairs: Pairs) -> Result<Properties, String> {
    let mut properties = pairs.iter().map(|(key, value)| (key.to_string(), value.to_string())).collect();
    inline_stores(&mut properties).map(|()| properties).map_err(|error| error.to_string())
}

/// The store works as it is, and as the text that it is turned into.
#[track_caller]
fn assert_serves(store: Pairs, trusted: Pairs) {
    shake(trusted, "localhost", store, ClientAuth::None).unwrap();
    let [store, trusted] = [store, trusted].map(|pairs| inlined(pairs).unwrap());
    assert_eq!(Vec::from_iter(store.keys()), ["ssl.keystore.certificate.chain", "ssl.keystore.key"]);
    let [store, trusted] =
        [&store, &trusted].map(|all| Vec::from_iter(all.iter().map(|(key, value)| (&**key, &**value))));
    shake(&trusted, "localhost", &store, ClientAuth::None).unwrap();
}

#[track_caller]
fn assert_refused(pairs: Pairs, words: &str) {
    let error = inlined(pairs).unwrap_err();
    assert!(error.contains(words) && !error.contains("hunter2") && !error.contains("MIG"), "{error}");
}

#[test]
fn keys_are_read_as_openssl_writes_them() {
    let shop = Workshop::new();
    for (kind, new_key) in [("rsa", "rsa:2048"), ("ec", "ec -pkeyopt ec_paramgen_curve:P-384")] {
        let request = format!("req -x509 -newkey {new_key} -subj /CN=localhost -passout pass:hunter2");
        shop.openssl(&format!("{request} -keyout key -out crt"));
        let (certificate, store) = (shop.path("crt"), shop.path("store"));
        let trust = [trusting(&certificate)];
        for conversion in [
            kind,
            "pkey",
            "pkcs8 -topk8 -v2 aes256 -passout pass:hunter2",
            "pkcs8 -topk8 -v2 des3 -passout pass:hunter2",
            "pkcs8 -topk8 -v1 PBE-SHA1-3DES -passout pass:hunter2",
        ] {
            shop.openssl(&format!("{conversion} -in key -passin pass:hunter2 -out converted"));
            shop.join("store", &["crt", "converted"]);
            assert_serves(&[keys(&store), ("ssl.key.password", "hunter2")], &trust);
        }
        assert_refused(&[keys(&store)], "set ssl.key.password");
        assert_refused(&[keys(&store), ("ssl.key.password", "hunter22")], "ssl.key.password is wrong");
        shop.openssl(
            "pkcs12 -export -in crt -inkey key -passin pass:hunter2 -passout pass:hunter2 -out store",
        );
        assert_serves(&[keys(&store), ("ssl.keystore.password", "hunter2")], &trust);
    }
    let store = shop.path("store");
    assert_refused(&[keys(&store), ("ssl.keystore.password", "hunter22")], "ssl.keystore.password is wrong");
    assert_refused(&[keys(&store)], "set ssl.keystore.password");
    for (conversion, words) in [("ec -aes256", "OpenSSL's old way"), ("pkcs8 -topk8 -scrypt", "-v2 aes256")] {
        shop.openssl(&format!("{conversion} -in key -passin pass:hunter2 -passout pass:hunter2 -out store"));
        assert_refused(&[keys(&store), ("ssl.key.password", "hunter2")], words);
    }
    shop.openssl("x509 -in crt -outform DER -out der");
    shop.openssl("pkcs12 -export -nokeys -in crt -passout pass: -out p12");
    let [pem, der, pkcs12] =
        ["crt", "der", "p12"].map(|name| inlined(&[trusting(&shop.path(name))]).unwrap());
    assert!(pem == der && pem == pkcs12);
}

#[test]
fn pem_survives_editors_and_properties_files() {
    let authority = Authority::new("Root");
    let own = authority.server();
    for line_end in [" ", "", "\r\n", " \n\t", "\\n"] {
        let [key, chain, trusted] = [&own.key_pem, &own.certificate_pem, &authority.certificate_pem]
            .map(|pem| format!("\u{feff}Bag Attributes\n{}", pem.replace('\n', line_end)));
        let store = [("ssl.keystore.key", &*key), ("ssl.keystore.certificate.chain", &chain)];
        assert_serves(&store, &[("ssl.truststore.certificates", &trusted)]);
    }
    let files = [
        ("ssl.key.location", text(&own.key_file)),
        ("ssl.certificate.location", text(&own.certificate_file)),
    ];
    assert_serves(&files, &[("ssl.ca.location", text(&authority.certificate_file))]);

    let (key, other) = (("ssl.keystore.key", &*own.key_pem), authority.server());
    assert_refused(&[key, ("ssl.keystore.certificate.chain", &other.certificate_pem)], "belongs to none");
    assert_refused(&[key], "has no certificate");
    assert_refused(&[("ssl.keystore.key", &own.key_pem[..80])], "no -----END line");
    assert_refused(&[("ssl.keystore.key", &(other.key_pem + &own.key_pem))], "several private keys");
    assert_refused(&[("ssl.keystore.location", &own.key_pem)], "this takes a path");
    assert_refused(&[keys(&own.certificate_file)], "no private key");
    assert_refused(&[trusting(&own.key_file)], "no certificate");
    assert_refused(&[trusting(&own.key_file.with_extension("absent"))], "No such file");
}

#[test]
fn a_jks_store_is_read_as_java_reads_it_and_never_trusted_for_its_lengths() {
    let shop = Workshop::new();
    let (store, damaged) = (shop.path("store"), shop.path("damaged"));
    let options =
        "-genkeypair -keyalg EC -dname CN=localhost -storetype JKS -storepass příliš -keypass hunter2";
    run(keytool().args(options.split(' ')).arg("-keystore").arg(&store)).success();
    let (password, key_password) = (("ssl.keystore.password", "příliš"), ("ssl.key.password", "hunter2"));
    assert_serves(&[keys(&store), password, key_password], &[trusting(&store)]);
    assert_refused(&[keys(&store), password], "give that as ssl.key.password");
    assert_refused(
        &[trusting(&store), ("ssl.truststore.password", "hunter2")],
        "ssl.truststore.password is wrong",
    );

    // Without the store's password nothing checks the file as a whole, so the damage reaches every parser.
    let bytes = fs::read(&store).unwrap();
    for position in 0..bytes.len() {
        fs::write(&damaged, &bytes[..position]).unwrap();
        assert!(inlined(&[keys(&damaged), key_password]).is_err(), "cut at {position}");
        let mut changed = bytes.clone();
        changed[position] ^= 0xff;
        fs::write(&damaged, changed).unwrap();
        let _ = inlined(&[keys(&damaged), key_password]);
        assert!(inlined(&[keys(&damaged), password, key_password]).is_err(), "changed at {position}");
    }
}
