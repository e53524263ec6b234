// Package registry registers Avro schemas with a registry that speaks Confluent's API.
package registry

import (
	"context"
	"errors"
	"fmt"
	"math"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/sr"
	"go.uber.org/zap"
	"golang.org/x/sync/singleflight"

	"github.com/tidemark-cdc/tidemark/sdk/format/avro"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/run"
)

const requestTimeout = 10 * time.Second

// Client is safe for concurrent use. It never changes a registry's rules.
type Client struct {
	// Address is the registry's URL without credentials.
	Address string

	api      *sr.Client
	password string
	// answering says that the last request succeeded.
	answering atomic.Bool
	ids       sync.Map // by subject and fingerprint
	requests  singleflight.Group
	pace      *pace
}

// New takes an http or https URL. A password given apart replaces the URL's.
func New(rawURL, password string) (*Client, error) {
	scheme, port := "https", "443"
	if strings.HasPrefix(strings.TrimSpace(rawURL), "http://") {
		scheme, port = "http", "80"
	}
	u, err := run.ParseURL(rawURL, password, scheme, port)
	if err != nil {
		return nil, err
	}
	if u.RawQuery != "" || u.Fragment != "" {
		return nil, errors.New("must have no ? or # after its host")
	}
	user := u.User.Username()
	password, _ = u.User.Password()
	if user == "" && password != "" {
		return nil, fmt.Errorf("has a password and no user: write %s://user@host", scheme)
	}
	u.User, u.Host = nil, strings.TrimSuffix(u.Host, ":"+port)

	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.MaxIdleConnsPerHost = Parallel
	options := []sr.ClientOpt{sr.URLs(u.String()), sr.UserAgent("tidemark"), sr.HTTPClient(&http.Client{
		Transport: transport, Timeout: requestTimeout,
		// A redirect could turn a registration into a GET, or take the password elsewhere.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	})}
	if user != "" {
		options = append(options, sr.BasicAuth(user, password))
	}
	api, err := sr.NewClient(options...)
	return &Client{Address: u.String(), api: api, password: password, pace: newPace()}, err
}

// Ping fails unless the registry answers and takes the credentials. It asks
// nothing if the last request succeeded.
func (c *Client) Ping(ctx context.Context) error {
	if c.answering.Load() {
		return nil
	}
	// The prefix only keeps the answer short.
	_, err := c.api.Subjects(sr.WithParams(ctx, sr.SubjectPrefix("tidemark")))
	return c.outcome("list subjects", err)
}

// Register returns the id of a schema of a data topic, and asks the registry only once for it.
func (c *Client) Register(ctx context.Context, topic string, s *avro.Schema, log *zap.Logger) (uint32, error) {
	if err := ctx.Err(); err != nil {
		return 0, err
	}
	subject := topic + "-" + s.Name
	ownSubject := fmt.Sprintf("%s-%x", subject, s.Fingerprint)
	request := c.requests.DoChan(ownSubject, func() (any, error) {
		if id, known := c.ids.Load(ownSubject); known {
			return id, nil
		}
		ctx := context.WithoutCancel(ctx) // other sources may be waiting for the same answer
		id, err := c.register(ctx, subject, s)
		if isIncompatible(err) {
			// MySQL has made the change already, and readers find a schema by its id.
			log.Warn("the registry finds a table's schema incompatible with its others, so it gets a subject of its own; readers that keep another schema may fail",
				zap.String("subject", ownSubject), zap.String("reason", c.quote(err)))
			subject = ownSubject
			id, err = c.register(ctx, subject, s)
		}
		if err = c.outcome("register the subject "+subject, err); err == nil {
			c.ids.Store(ownSubject, id)
		}
		return id, err
	})
	select {
	case answer := <-request:
		return answer.Val.(uint32), answer.Err
	case <-ctx.Done():
		return 0, ctx.Err()
	}
}

func (c *Client) register(ctx context.Context, subject string, s *avro.Schema) (uint32, error) {
	const anyID, nextVersion = -1, -1
	var id int
	err := c.pace.do(ctx, func() (err error) {
		id, err = c.api.RegisterSchema(ctx, subject, sr.Schema{Schema: string(s.JSON)}, anyID, nextVersion)
		return err
	})
	if err == nil && (id < 1 || id > math.MaxInt32) {
		err = errNoID
	}
	return uint32(id), err
}
