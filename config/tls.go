package config

import (
	"crypto/tls"
	"crypto/x509"
	"errors"

	"go.yaml.in/yaml/v4"
)

func newTLS() *tls.Config { return &tls.Config{MinVersion: tls.VersionTLS12} }

// tlsInto is the setter of every tls key.
func tlsInto(target **tls.Config) setter {
	return func(v value) error {
		if v.node.Kind == yaml.ScalarNode {
			var on bool
			err := into(&on, boolean)(v)
			if on {
				*target = newTLS()
			}
			return err
		}
		c := newTLS()
		*target = c
		var ca, cert, key []byte
		g, err := v.fields(fields{
			"ca":          contents(&ca),
			"cert":        contents(&cert),
			"key":         contents(&key),
			"server_name": into(&c.ServerName, verbatim),
		})
		if err != nil {
			return err
		}
		if ca != nil {
			c.RootCAs = x509.NewCertPool()
		}
		pair, pairErr := tls.X509KeyPair(cert, key)
		if pairErr == nil {
			c.Certificates = []tls.Certificate{pair}
		}
		return g.check(
			rule{ca != nil && !c.RootCAs.AppendCertsFromPEM(ca), "ca", "the file holds no certificate; give one in PEM form"},
			rule{(cert == nil) != (key == nil), "", "cert and key go together; give both"},
			rule{cert != nil && pairErr != nil, "cert", "cert and key must be a certificate and its own unencrypted key, in PEM form"},
		)
	}
}

// contents is the setter of a file's path.
func contents(target *[]byte) setter {
	return func(v value) error {
		return v.scalar(false, func(path string) error {
			data, err := readFile(v.resolve(path))
			if err == nil {
				*target = data
			} else if !v.unused {
				return errors.New(err.Error() + "; give the path of a PEM file, absolute or from the configuration's folder")
			}
			return nil
		})
	}
}
