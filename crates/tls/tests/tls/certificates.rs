//! Certificates that the public web would not have, and the limits of accepting them.

use super::*;

const NEW_KEY: &str = "-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes";
const AUTHORITY: &str = "basicConstraints=critical,CA:true";

impl Workshop {
    /// `NAME.pem` gets the key, the certificate and its issuers. With no extensions it is of version 1, unless
    /// `openssl` is 3.2 or later.
    fn issue(&self, name: &str, common_name: &str, issuer: &str, extensions: &str) -> PathBuf {
        self.openssl(&format!(
            "req -new {NEW_KEY} -keyout {name}.key -subj /CN={common_name} -out {name}.csr"
        ));
        let signer = if name == issuer {
            format!("-signkey {name}.key")
        } else {
            format!("-CA {issuer}.crt -CAkey {issuer}.key")
        };
        std::fs::write(self.path("extensions"), extensions).unwrap();
        let more = if extensions.is_empty() { "" } else { " -extfile extensions" };
        self.openssl(&format!("x509 -req -in {name}.csr {signer} -set_serial 7 -out {name}.crt{more}"));
        let (own, above) = (format!("{name}.crt"), format!("{issuer}.chain"));
        self.join(&format!("{name}.chain"), &[own.as_str(), &above][..if name == issuer { 1 } else { 2 }]);
        self.join(&format!("{name}.pem"), &[&format!("{name}.key"), &format!("{name}.chain")])
    }

    /// The verdict of a client and that of a listener, which are the same in both versions of TLS.
    fn verdicts(&self, shown: &Path, trusted: &str) -> [Result<(), Failure>; 2] {
        let trusted = self.path(&format!("{trusted}.crt"));
        let other = Authority::new("Other");
        let own = other.server();
        let [old, new] = ["TLSv1.2", "TLSv1.3"].map(|version| {
            let version = ("ssl.enabled.protocols", version);
            let client = [version, keys(shown), trusting(&other.certificate_file)];
            [
                shake(&[version, trusting(&trusted)], "localhost", &[keys(shown)], ClientAuth::None),
                shake(&client, "localhost", &[keys(&own.pem_file), trusting(&trusted)], ClientAuth::Required),
            ]
            .map(|outcome| outcome.map(drop))
        });
        assert_eq!(old, new);
        new
    }
}

#[test]
fn what_guides_tell_people_to_make_is_accepted() {
    let shop = Workshop::new();
    shop.issue("root", "root", "root", AUTHORITY);
    shop.issue("old-root", "old", "old-root", "");
    shop.issue("middle", "middle", "root", &format!("{AUTHORITY},pathlen:0"));
    for (name, issuer, extensions, trusted) in [
        ("bare", "root", "", "root"),
        ("bare-and-old", "old-root", "", "old-root"),
        ("bare-and-deep", "middle", "", "root"),
        ("trusted-middle", "middle", "", "middle"),
        ("common-name", "middle", "basicConstraints=CA:false", "root"),
        ("marked", "root", AUTHORITY, "root"),
        ("own", "own", "basicConstraints=CA:false", "own"),
        ("own-and-marked", "own-and-marked", AUTHORITY, "own-and-marked"),
        ("pinned", "root", "basicConstraints=CA:false", "pinned"),
    ] {
        let shown = shop.issue(name, "localhost", issuer, extensions);
        assert_eq!(shop.verdicts(&shown, trusted), [Ok(()), Ok(())], "{name}");
    }
}

#[test]
fn nobody_gains_the_right_to_issue_by_that() {
    let shop = Workshop::new();
    shop.issue("root", "root", "root", AUTHORITY);
    shop.issue("namesake", "root", "namesake", AUTHORITY);
    shop.issue("bare", "bare", "root", "");
    shop.issue("leaf", "leaf", "root", "basicConstraints=CA:false");
    shop.issue("no-signing", "no-signing", "root", &format!("{AUTHORITY}\nkeyUsage=digitalSignature"));
    shop.issue("last", "last", "root", &format!("{AUTHORITY},pathlen:0"));
    shop.issue("too-deep", "too-deep", "last", AUTHORITY);
    shop.issue(
        "limited",
        "limited",
        "root",
        &format!("{AUTHORITY}\nnameConstraints=permitted;DNS:a.example"),
    );
    for (issuer, trusted) in [
        ("namesake", "root"),
        ("bare", "root"),
        ("leaf", "root"),
        ("leaf", "leaf"),
        ("too-deep", "root"),
        ("limited", "root"),
        ("limited", "limited"),
    ] {
        for extensions in ["", AUTHORITY, "subjectAltName=DNS:localhost"] {
            let verdicts = shop.verdicts(&shop.issue("forged", "localhost", issuer, extensions), trusted);
            assert!(verdicts.iter().all(Result::is_err), "{issuer}, {trusted}, {extensions}: {verdicts:?}");
        }
    }
    let verdicts = shop.verdicts(&shop.issue("forged", "localhost", "no-signing", AUTHORITY), "root");
    assert_eq!(verdicts, [Err(Failure::Untrusted), Err(Failure::Untrusted)]);

    let is_misnamed =
        |shown: PathBuf, trusted| matches!(shop.verdicts(&shown, trusted)[0], Err(Failure::WrongHost { .. }));
    assert!(is_misnamed(shop.issue("a", "localhost", "root", "subjectAltName=DNS:a.example"), "root"));
    for trusted in ["root", "limited"] {
        assert!(is_misnamed(shop.issue("a", "localhost", "limited", "basicConstraints=CA:false"), trusted));
    }
    for more in ["", AUTHORITY] {
        let shown = shop.issue("a", "localhost", "root", &format!("extendedKeyUsage=serverAuth\n{more}"));
        assert_eq!(shop.verdicts(&shown, "root"), [Ok(()), Err(Failure::WrongPurpose)]);
    }
}

/// Java itself is the judge.
#[test]
#[ignore = "full matrix"]
fn subjects_print_as_in_java() {
    let shop = Workshop::new();
    let subjects = [
        "/C=CZ/ST=Kraj/L=Plzeň/street=Na rohu 1/O=Example, Inc./OU=a/OU=b/CN=app",
        "/DC=example/DC=corp/CN=a+UID=7/emailAddress=app@corp.example/serialNumber=12",
        "/O=#1 \"quoted\" <x>; y=z \\\\ \\+/CN=  spaced  ",
    ];
    let files = ["0.der", "1.der", "2.der"].map(|name| shop.path(name));
    for (subject, file) in subjects.iter().zip(&files) {
        let options = format!("req -x509 {NEW_KEY} -keyout key -utf8 -multivalue-rdn -outform DER");
        let mut openssl = Command::new("openssl");
        run(openssl
            .args(options.split(' '))
            .args(["-subj", subject, "-out", text(file)])
            .current_dir(&shop.0))
        .success();
    }
    let program = r#"public class Subjects { public static void main(String[] files) throws Exception {
        for (String file : files) System.out.println(((java.security.cert.X509Certificate)
            java.security.cert.CertificateFactory.getInstance("X.509")
                .generateCertificate(new java.io.FileInputStream(file))).getSubjectX500Principal().getName());
    } }"#;
    std::fs::write(shop.path("Subjects.java"), program).unwrap();
    let mut java = Command::new("java");
    java.arg("-XX:TieredStopAtLevel=1").arg(shop.path("Subjects.java")).args(&files).env("LC_ALL", "C.UTF-8");
    let ours = files.map(|file| subject(&std::fs::read(file).unwrap()).unwrap() + "\n");
    assert_eq!(ours.concat(), run(&mut java).success());
}
