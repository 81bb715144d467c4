package main

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"os"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/oauth"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"
)

// These have librdkafka's names, which need no JAAS text and no key store. The last holds a ready token.
var securityKeys = []string{
	"security.protocol", "ssl.ca.location", "ssl.certificate.location", "ssl.key.location",
	"sasl.mechanism", "sasl.username", "sasl.password", "sasl.oauthbearer.token",
}

func securityOptions(properties map[string]string) ([]kgo.Opt, error) {
	var options []kgo.Opt
	if strings.HasSuffix(properties["security.protocol"], "SSL") {
		config, err := tlsConfig(properties)
		if err != nil {
			return nil, err
		}
		options = append(options, kgo.DialTLSConfig(config))
	}
	user, password := properties["sasl.username"], properties["sasl.password"]
	switch mechanism := properties["sasl.mechanism"]; mechanism {
	case "":
	case "PLAIN":
		options = append(options, kgo.SASL(plain.Auth{User: user, Pass: password}.AsMechanism()))
	case "SCRAM-SHA-256":
		options = append(options, kgo.SASL(scram.Auth{User: user, Pass: password}.AsSha256Mechanism()))
	case "SCRAM-SHA-512":
		options = append(options, kgo.SASL(scram.Auth{User: user, Pass: password}.AsSha512Mechanism()))
	case "OAUTHBEARER":
		options = append(options, kgo.SASL(oauth.Auth{Token: properties["sasl.oauthbearer.token"]}.AsMechanism()))
	default:
		return nil, fmt.Errorf("%s has no franz-go option; add one to security.go", mechanism)
	}
	return options, nil
}

func tlsConfig(properties map[string]string) (*tls.Config, error) {
	authority, err := os.ReadFile(properties["ssl.ca.location"])
	if err != nil {
		return nil, err
	}
	config := &tls.Config{RootCAs: x509.NewCertPool()}
	config.RootCAs.AppendCertsFromPEM(authority)
	if certificate := properties["ssl.certificate.location"]; certificate != "" {
		pair, err := tls.LoadX509KeyPair(certificate, properties["ssl.key.location"])
		if err != nil {
			return nil, err
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return config, nil
}
