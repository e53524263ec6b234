package registry

import (
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strings"

	"github.com/twmb/franz-go/pkg/sr"

	"github.com/tidemark-cdc/tidemark/services/internal/platform/run"
)

// ErrDown marks a failure that may pass without any change to the settings.
var ErrDown = errors.New("waiting for the registry")

var errNoID = errors.New("the answer has no schema id")

const checkURL = "set schema-registry to the root of a Confluent-compatible API, with https:// if it has TLS"

func isIncompatible(err error) bool {
	refusal, ok := errors.AsType[*sr.ResponseError](err)
	return ok && refusal.StatusCode == http.StatusConflict
}

// outcome notes whether a request succeeded, and gives its failure a remedy.
func (c *Client) outcome(action string, err error) error {
	if c.answering.Store(err == nil); err == nil {
		return nil
	}
	found := run.Finding{Problem: fmt.Sprintf("cannot %s in the schema registry at %s: %s", action, c.Address, c.quote(err)), Fix: remedy(err)}
	if found.Fix != "" {
		return found
	}
	found.Fix = "start the registry, or correct the setting schema-registry"
	return fmt.Errorf("%w: %w", ErrDown, found)
}

// remedy returns nothing where waiting may be enough.
func remedy(err error) string {
	if refusal, ok := errors.AsType[*sr.ResponseError](err); ok {
		switch status := refusal.StatusCode; {
		case status == http.StatusUnauthorized:
			return "correct the user in schema-registry, and schema-registry-password"
		case status == http.StatusForbidden:
			return "check schema-registry-password, and allow the user to read and write the subjects that begin with the data topics' names"
		case status == http.StatusUnprocessableEntity, status == http.StatusConflict, status == http.StatusRequestEntityTooLarge:
			return "have the registry accept it, or remove schema-registry to keep schemas in Kafka"
		case status == http.StatusRequestTimeout, status == http.StatusTooManyRequests, status >= http.StatusInternalServerError:
			return ""
		default:
			return checkURL
		}
	}
	dns, _ := errors.AsType[*net.DNSError](err)
	switch {
	case errors.As(err, new(*tls.CertificateVerificationError)):
		return "use the host name in the registry's certificate, and name its authority's PEM file in SSL_CERT_FILE"
	case errors.Is(err, http.ErrSchemeMismatch), errors.As(err, new(tls.RecordHeaderError)):
		return "begin schema-registry with http://, or give the port that has TLS"
	case dns != nil && dns.IsNotFound:
		return "correct the host in schema-registry"
	case errors.Is(err, errNoID), errors.As(err, new(*json.SyntaxError)), errors.As(err, new(*json.UnmarshalTypeError)):
		return checkURL
	default:
		return ""
	}
}

// quote makes one short line of an error, which may hold whatever a server sent.
func (c *Client) quote(err error) string {
	text := err.Error()
	if c.password != "" {
		text = strings.ReplaceAll(text, c.password, "***")
	}
	if refusal, ok := errors.AsType[*sr.ResponseError](err); ok {
		return fmt.Sprintf("%d %s, %.300q", refusal.StatusCode, http.StatusText(refusal.StatusCode), text)
	}
	if failure, ok := errors.AsType[*url.Error](err); ok {
		return failure.Err.Error() // without the URL, twice over
	}
	return text
}
