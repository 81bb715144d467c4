//! `sasl.jaas.config` and the other `sasl.*` keys.

use std::path::Path;

use odraz_settings::security::Secret;
use odraz_settings::security::sasl::{Jaas, Login, Mechanism, PasswordLogin, Tickets, TokenSource};

const PLAIN: &str = "org.apache.kafka.common.security.plain.PlainLoginModule";

/// Each line is a key and its value. `jaas` is short for `sasl.jaas.config`.
fn login(lines: &str) -> Result<Login, String> {
    let pairs = lines.lines().map(|line| line.trim().split_once('=').unwrap());
    let key = |key: &str| if key == "jaas" { "sasl.jaas.config".to_owned() } else { format!("sasl.{key}") };
    let properties = pairs.map(|(name, value)| (key(name), value.to_owned())).collect();
    Login::parse(&properties).map_err(|error| error.to_string())
}

fn password(username: &str, password: &str) -> PasswordLogin {
    PasswordLogin { username: Secret::new(username), password: Secret::new(password), is_token: false }
}

#[test]
fn a_module_reads_the_same_however_it_is_written() {
    let clean = Jaas::parse(&format!(r#"{PLAIN} required username="ann" password="p/w=1";"#)).unwrap();
    for text in [
        "@ required username='ann' password='p/w=1';",
        "@ required username=ann password=p/w=1;",
        "@ REQUIRED username = ann password = \"p/w=1\"",
        "  @\trequired\u{a0}username=\"ann\"password=\"p/w=1\" ; ;",
        "@ required \\\r\n  username=\"ann\" \\\n  password=\"p/w=1\";",
        "/* prod */ @ required // who\n username=\"ann\" /* and; */ password=\"p/w=1\"; # done",
        "'@ required username=\"ann\" password=\"p/w=1\";'",
        "KafkaClient {\n @ required username=\"ann\" password=\"p/w=1\";\n};",
        "@ required \"username\"=\"\\141nn\" password=\"p\\/w=1\";",
    ] {
        assert!(Jaas::parse(&text.replace('@', PLAIN)).unwrap() == clean, "{text}");
    }
}

#[test]
fn values_keep_what_is_inside_their_quotes() {
    let jaas = Jaas::parse(r#"M required a=" x;// '\"\\\t\477ž" keyTab=//host/k A="" User_Bob=1 user_ann=2"#)
        .unwrap();
    let values: Vec<_> = jaas.options().map(|(_, value)| value.expose()).collect();
    assert_eq!(values, [" x;// '\"\\\t'7ž", "//host/k", "", "1", "2"]);
    assert_eq!(jaas.option("a"), Some(&Secret::new("")));
    assert_eq!(jaas.prefixed("user_").map(|(name, _)| name).collect::<Vec<_>>(), ["Bob", "ann"]);
}

#[test]
fn every_spelling_of_a_password_login_is_read() {
    let scram = Login::ScramSha512(password("ann", "pw"));
    for lines in [
        "mechanism=scram-sha-512\njaas=shaded.kafka.ScramLoginModule required Username=ann PASSWORD=pw",
        "mechanism=SCRAM-SHA-512\njaas=PlainLoginModule required serviceName=kafka username=ann password=pw;",
        "mechanisms=SCRAM-SHA-512\nusername=ann\npassword=pw",
    ] {
        assert_eq!(login(lines).as_ref(), Ok(&scram), "{lines}");
    }
    let plain = login("jaas=PlainLoginModule required username=ann password=pw user_ann=pw;");
    assert_eq!(plain, Ok(Login::Plain(password("ann", "pw"))));
    let token =
        login("mechanism=SCRAM-SHA-256\njaas=ScramLoginModule required username=i password=h tokenauth=TRUE");
    assert_eq!(token, Ok(Login::ScramSha256(PasswordLogin { is_token: true, ..password("i", "h") })));
}

#[test]
fn every_spelling_of_client_credentials_is_read() {
    let with_url =
        |lines| login(&format!("oauthbearer.token.endpoint.url=https://idp/token\n{lines}")).unwrap();
    let java = with_url(
        "login.callback.handler.class=org.apache.kafka.common.security.oauthbearer.secured.OAuthBearerLoginCallbackHandler
         jaas=OAuthBearerLoginModule required clientId=app clientSecret=s scope='a b' extension_pool=p1;",
    );
    let Login::OAuth(oauth) = &java else { panic!("{java:?}") };
    let TokenSource::Endpoint(endpoint) = &oauth.source else { panic!("{java:?}") };
    assert_eq!((endpoint.client_id.as_str(), endpoint.client_secret.expose()), ("app", "s"));
    assert_eq!((endpoint.scope.as_deref(), oauth.extensions["pool"].expose()), (Some("a b"), "p1"));
    assert_eq!(java.token_endpoint(), Some("https://idp/token"));
    for lines in [
        "jaas=OAuthBearerLoginModule required clientId=old extension_pool=p1;
         oauthbearer.client.credentials.client.id=app
         oauthbearer.client.credentials.client.secret=s
         oauthbearer.scope=a\u{a0} b
         mechanism=
         login.read.timeout.ms=",
        "mechanisms=OAUTHBEARER\noauthbearer.method=OIDC\noauthbearer.client.id=app\noauthbearer.client.secret=s
         oauthbearer.scope=a b\noauthbearer.extensions=pool=p1",
    ] {
        assert_eq!(with_url(lines), java, "{lines}");
    }
}

#[test]
fn a_login_tells_what_it_would_take_from_the_machine() {
    let kerberos = "kerberos.service.name=kafka\njaas=Krb5LoginModule required principal=a@R";
    let oauth = "mechanism=OAUTHBEARER\noauthbearer.token.endpoint.url";
    for (lines, file, is_machine) in [
        ("mechanism=PLAIN\nusername=a\npassword=b".to_owned(), None, false),
        (format!("{kerberos} useKeyTab=true keyTab=\"FILE:/k\";"), Some("/k"), false),
        (format!("{kerberos} useKeyTab=true;"), None, true),
        (format!("{kerberos} useTicketCache=true;"), None, true),
        (format!("{kerberos} useTicketCache=true ticketCache=/c;"), Some("/c"), false),
        (
            "kerberos.service.name=kafka\nkerberos.principal=a\nkerberos.keytab=/k".to_owned(),
            Some("/k"),
            false,
        ),
        (format!("{oauth}=file:///t"), Some("/t"), false),
        (format!("{oauth}=FILE:/t"), Some("/t"), false),
        (
            format!(
                "{oauth}=https://idp\njaas=OAuthBearerLoginModule required clientId=a clientSecret=b \
                 SSL.Truststore.Location=/s;"
            ),
            Some("/s"),
            false,
        ),
        ("jaas=IAMLoginModule required;".to_owned(), None, true),
        ("jaas=IAMLoginModule required awsRoleArn=arn awsProfileName=p;".to_owned(), None, true),
        (
            "mechanism=OAUTHBEARER\nlogin.callback.handler.class=IAMOAuthBearerLoginCallbackHandler"
                .to_owned(),
            None,
            true,
        ),
        ("mechanism=AWS_MSK_IAM\naws.access.key.id=a\naws.secret.access.key=b".to_owned(), None, false),
    ] {
        let login = login(&lines).unwrap();
        let files: Vec<_> = login.files().into_iter().map(|(_, path)| path).collect();
        assert_eq!(files, Vec::from_iter(file.map(Path::new)), "{lines}");
        assert_eq!(login.machine_identity().is_some(), is_machine, "{lines}");
    }
    let Ok(Login::Kerberos(cached)) = login("mechanism=GSSAPI\nkerberos.service.name=kafka") else {
        panic!()
    };
    assert_eq!(cached.tickets, Tickets::Cache(None));
}

#[test]
fn a_mistake_is_explained_without_the_secret() {
    let oauth = "oauthbearer.token.endpoint.url=https://idp\njaas=OAuthBearerLoginModule required";
    for (lines, expected) in [
        ("jaas=hush", "'required' must follow"),
        ("jaas=password=hush", "does not start with a login module"),
        ("jaas=hush required;", "no stand-in for this login module"),
        ("jaas=@ required username=a password=\"hush;", "option 2 lacks its closing quote"),
        ("jaas=@ required username=\"a password=\"hush\";", "option 2 is not NAME="),
        ("jaas=@ required username= password=hush;", "option 1 lacks its value"),
        ("jaas=@ required username=a password=“hush”;", "typographic"),
        ("jaas=@ required username=a password=a hush=b;", "option 3 is not known"),
        ("jaas=@ required username=a password=a;hush;", "text follows the semicolon"),
        ("jaas=@ required username=a /* hush", "closing */"),
        ("jaas=@ required password=hush;", "PLAIN needs username="),
        ("jaas=@ required username=a password=\"hush\\0\";", "zero byte"),
        ("jaas=@ required username=a password=hush tokenauth=true;", "needs sasl.mechanism=SCRAM"),
        ("jaas=@ required username=a password=b tokenauth=hush;", "true or false"),
        ("jaas=@ required username=a password=hush;\npassword=hush2", "sasl.password: it differs"),
        ("jaas=@ required username=a password=hush;\nmechanism=GSSAPI", "needs Krb5LoginModule"),
        ("jaas=ScramLoginModule required username=a password=hush;", "SCRAM-SHA-256 or SCRAM-SHA-512"),
        ("mechanism=PLAIN\nmechanisms=GSSAPI", "differs from sasl.mechanism"),
        ("mechanism=DIGEST-MD5", "one of PLAIN"),
        ("username=a\npassword=hush", "sasl.mechanism: set it"),
        (
            "mechanism=PLAIN\nlogin.callback.handler.class=com.example.Vault",
            "no stand-in for 'com.example.Vault'",
        ),
        ("mechanism=PLAIN\nclient.callback.handler.class=IAMClientCallbackHandler", "does not go with"),
        ("mechanism=OAUTHBEARER\noauthbearer.jwt.retriever.class=JwtBearerJwtRetriever", "no stand-in"),
        ("mechanism=OAUTHBEARER\noauthbearer.assertion.file=/a", "not supported"),
        ("mechanism=OAUTHBEARER\noauthbearer.token.endpoint.url=https://a:hush@idp", "without a user"),
        ("jaas=OAuthBearerLoginModule required unsecuredLoginStringClaim_sub=a;", "no unsigned tokens"),
        (&format!("{oauth} clientSecret=hush;"), "clientId="),
        (&format!("{oauth} clientId=a clientSecret=b extension_auth=hush;"), "an extension needs"),
        (&format!("{oauth} clientId=a clientSecret=hush;\nlogin.refresh.window.factor=2"), "from 0.5 to 1"),
        ("jaas=IAMLoginModule required awsRoleSecretAccessKey=hush;", "needs awsRoleArn"),
        ("jaas=IAMLoginModule required awsRoleArn=a awsStsRegion=\"x.example/eu-west-1\";", "write a region"),
        ("jaas=IAMLoginModule required awsShouldUseFips=true;", "not supported"),
        ("mechanism=AWS_MSK_IAM\naws.secret.access.key=hush", "give both"),
        ("jaas=Krb5LoginModule required useTicketCache=true;", "sasl.kerberos.service.name"),
        ("jaas=Krb5LoginModule required serviceName=kafka;", "useKeyTab=true"),
    ] {
        let error = login(&lines.replace("=@", &format!("={PLAIN}"))).unwrap_err();
        assert!(error.contains(expected) && !error.contains("hush"), "{lines}: {error}");
    }
}

#[test]
fn debug_output_holds_no_secret() {
    for (lines, mechanism) in [
        ("jaas=PlainLoginModule required username=hush password=hush;", Mechanism::Plain),
        (
            "oauthbearer.token.endpoint.url=https://idp\njaas=OAuthBearerLoginModule required clientId=a \
             clientSecret=hush extension_a=hush ssl.truststore.password=hush;",
            Mechanism::OAuthBearer,
        ),
        (
            "jaas=IAMLoginModule required awsRoleArn=a awsRoleAccessKeyId=a awsRoleSecretAccessKey=hush \
             awsRoleSessionToken=hush awsRoleExternalId=hush;",
            Mechanism::AwsMskIam,
        ),
    ] {
        let login = login(lines).unwrap();
        assert_eq!(login.mechanism(), mechanism);
        assert!(!format!("{login:?}").contains("hush"), "{login:?}");
    }
}
