package notify

import (
	"os/exec"
	"time"

	"github.com/tidemark-cdc/tidemark/services/internal/platform/kafka"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/run"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/subscription"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/webhook"
	"github.com/tidemark-cdc/tidemark/services/notify/filter"
)

// Config says what to deliver, and where.
type Config struct {
	Kafka         kafka.Config
	Subscriptions []*Subscription
}

// Subscription is one receiver and what it takes.
type Subscription struct {
	Name string
	// Terms name the tables, and have Filter's text.
	Terms  subscription.Terms
	Filter *filter.Filter
	// Earliest makes the first start begin with what Kafka already holds.
	Earliest bool

	// One of Webhook and Worker is set.
	Webhook *webhook.Endpoint
	Worker  *Worker

	// A batch has at most BatchSize changes and, unless it has only one, BatchBytes bytes.
	BatchSize, BatchBytes int
	BatchWait             time.Duration
	// MaxBackoff is the longest pause between tries, unless the receiver asks for more.
	MaxBackoff time.Duration
	// GiveUpAfter is how long one change may make a sound receiver fail.
	GiveUpAfter time.Duration
	// MaxDeadLetters is how many may be open before the subscription waits instead.
	MaxDeadLetters int
}

// Worker is a program that takes batches on its standard input.
type Worker struct {
	Command []string
	// PassEnv names the variables that it gets beside the harmless ones.
	PassEnv []string
	Timeout time.Duration
}

// ACLs returns what notify must be allowed to do.
func (c Config) ACLs() []kafka.ACL {
	if len(c.Subscriptions) == 0 {
		return nil
	}
	namespace := c.Kafka.Namespace
	acls := append(c.Kafka.ChangeTopics(service, "Read"), kafka.Literal(service, "topic", namespace.Schemas(), "Read"),
		kafka.ACL{Service: service, Resource: "topic", Pattern: "prefixed", Name: namespace.Ledger(""), Operations: []string{"Read"}})
	for _, s := range c.Subscriptions {
		acls = append(acls, kafka.Literal(service, "topic", namespace.DeadLetters(s.Name), "Read", "Write", "DescribeConfigs", "Create"),
			kafka.Literal(service, "group", namespace.NotifyGroup(s.Name), "Read"))
	}
	return acls
}

// Topics returns those that notify creates.
func (c Config) Topics() (specs []kafka.Spec) {
	for _, s := range c.Subscriptions {
		specs = append(specs, c.topicOf(s))
	}
	return specs
}

func (c Config) topicOf(s *Subscription) kafka.Spec {
	return kafka.StateSpec(c.Kafka.Namespace.DeadLetters(s.Name), 2*pieceBytes)
}

// Receiver describes the receiver without any secret.
func (s *Subscription) Receiver() string {
	if s.Worker != nil {
		return "the worker " + s.Worker.Command[0]
	}
	return "the webhook at " + s.Webhook.URL.Host
}

// Check finds what is wrong with the receiver, without sending it anything.
func (s *Subscription) Check() (found run.Findings) {
	if s.Worker != nil {
		if _, err := exec.LookPath(s.Worker.Command[0]); err != nil {
			found.Fail("give the path of a program, and then its arguments; no shell reads the command", "the worker of subscription %s cannot be run: %v", s.Name, err)
		}
	} else if s.Webhook.InClear() {
		found.Warn("use https", "subscription %s sends rows to %s unencrypted", s.Name, s.Webhook.URL.Host)
	}
	return found
}
