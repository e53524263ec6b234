// Package webhook posts JSON to an address that may itself be a secret, signed as
// the Standard Webhooks specification says. No error repeats the address's path,
// query or credentials, nor anything that the receiver wrote.
package webhook

import (
	"bytes"
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"
)

const (
	// MakeSecret is a shell command that prints a new secret.
	MakeSecret = "echo whsec_$(openssl rand -base64 32)"
	// drainedBytes is how much of an answer is read in order to keep the connection.
	drainedBytes = 64 << 10
)

// Endpoint is a receiver.
type Endpoint struct {
	URL *url.URL
	// Keys each sign every request, so that one can replace another.
	Keys [][]byte
	// Authorization is that header's value, or empty.
	Authorization string
	Timeout       time.Duration
}

// ParseURL reads an http or https URL.
func ParseURL(text string) (*url.URL, error) {
	u, err := url.Parse(strings.TrimSpace(text))
	if err != nil || u.Hostname() == "" || u.Scheme != "http" && u.Scheme != "https" {
		return nil, errors.New("must be a URL that begins with http:// or https://, with any symbols in its password escaped")
	}
	return u, nil
}

// ParseSecret returns the key in a secret.
func ParseSecret(text string) ([]byte, error) {
	encoded, marked := strings.CutPrefix(text, "whsec_")
	key, err := base64.StdEncoding.DecodeString(encoded)
	if !marked || err != nil || len(key) < 24 || len(key) > 64 {
		return nil, fmt.Errorf("must be whsec_ and then 24 to 64 random bytes in base64, as `%s` prints", MakeSecret)
	}
	return key, nil
}

// InClear reports whether requests cross a network unencrypted.
func (e *Endpoint) InClear() bool {
	host := e.URL.Hostname()
	return e.URL.Scheme == "http" && host != "localhost" && !net.ParseIP(host).IsLoopback()
}

// StatusError is an answer other than 2xx.
type StatusError struct {
	Code int
	// RetryAfter is how long the receiver asked to be left alone, or zero.
	RetryAfter time.Duration
}

func (e *StatusError) Error() string {
	text := strings.TrimSpace(fmt.Sprintf("it answered %d %s", e.Code, http.StatusText(e.Code)))
	if e.Code/100 == 3 {
		text += ", and redirects are not followed: give the final URL"
	}
	return text
}

// ErrNoAnswer says that the receiver was reached, and then hung or hung up.
var ErrNoAnswer = errors.New("it did not answer")

// Post sends one message, and returns nil once the receiver has answered 2xx.
// body must not be changed afterwards, as an early answer can leave it in use.
func (e *Endpoint) Post(ctx context.Context, id string, body []byte) error {
	ctx, cancel := context.WithTimeout(ctx, e.Timeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, e.URL.String(), bytes.NewReader(body))
	if err != nil {
		return errors.New("its URL is not valid")
	}
	e.setHeaders(request, id, body)
	// A Client would follow redirects, and put the URL in its errors.
	response, err := http.DefaultTransport.RoundTrip(request)
	if err != nil {
		return e.explain(ctx, err)
	}
	defer response.Body.Close()
	_, _ = io.CopyN(io.Discard, response.Body, drainedBytes) // the status is the whole answer
	if response.StatusCode/100 == 2 {
		return nil
	}
	return &StatusError{response.StatusCode, retryAfter(response.Header.Get("Retry-After"))}
}

func (e *Endpoint) explain(ctx context.Context, err error) error {
	failure, onSocket := errors.AsType[*net.OpError](err)
	switch {
	case errors.Is(ctx.Err(), context.DeadlineExceeded):
		return fmt.Errorf("%w within %s", ErrNoAnswer, e.Timeout)
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF), onSocket && (failure.Op == "read" || failure.Op == "write"):
		return fmt.Errorf("%w, and closed the connection", ErrNoAnswer)
	case strings.Contains(err.Error(), "malformed"): // the text would quote what it wrote, which may echo the request
		return errors.New("its answer is not HTTP")
	default:
		return err
	}
}

func (e *Endpoint) setHeaders(request *http.Request, id string, body []byte) {
	h := request.Header
	h.Set("Content-Type", "application/json")
	h.Set("User-Agent", "tidemark")
	if user := e.URL.User; e.Authorization != "" {
		h.Set("Authorization", e.Authorization)
	} else if user != nil {
		password, _ := user.Password()
		request.SetBasicAuth(user.Username(), password)
	}
	if len(e.Keys) == 0 {
		return
	}
	now := strconv.FormatInt(time.Now().Unix(), 10)
	signatures := make([]string, len(e.Keys))
	for i, key := range e.Keys {
		mac := hmac.New(sha256.New, key)
		mac.Write([]byte(id + "." + now + "."))
		mac.Write(body)
		signatures[i] = "v1," + base64.StdEncoding.EncodeToString(mac.Sum(nil))
	}
	h.Set("Webhook-Id", id)
	h.Set("Webhook-Timestamp", now)
	h.Set("Webhook-Signature", strings.Join(signatures, " "))
}

func retryAfter(header string) time.Duration {
	if seconds, err := strconv.ParseUint(header, 10, 32); err == nil {
		return time.Duration(seconds) * time.Second
	}
	if at, err := http.ParseTime(header); err == nil {
		return max(0, time.Until(at))
	}
	return 0
}
