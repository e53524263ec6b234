package main

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/spf13/pflag"

	tidemarkv1 "github.com/tidemark-cdc/tidemark/proto/tidemark/v1"
	"github.com/tidemark-cdc/tidemark/sdk/topic"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/subscription"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/webhook"
	"github.com/tidemark-cdc/tidemark/services/notify"
	"github.com/tidemark-cdc/tidemark/services/notify/filter"
	"github.com/tidemark-cdc/tidemark/services/tidemark/settings"
)

// notifyPrefix begins the settings of the one subscription that needs no file.
const notifyPrefix = "notify-"

var errNoSubscription = errors.New("no subscription is set: give --notify-url https://host/path or --notify-command 'python3 worker.py', or list subscriptions in the file")

type subscriptionOptions struct {
	name, url, authorization, start, where, undecided      string
	secrets, tables, exclude, operations, changed, passEnv settings.List
	command                                                settings.Command
	batchSize, maxDeadLetters                              int
	batchBytes                                             settings.Size
	batchWait, timeout, maxBackoff, giveUpAfter            time.Duration
}

func (s *subscriptionOptions) addFlags(f, secret *pflag.FlagSet, prefix, name string) {
	s.batchBytes = 1 << 20
	f.StringVar(&s.name, prefix+"name", name, "`name` of the subscription, under which its progress is kept")
	f.StringVar(&s.url, prefix+"url", "", "`URL` of a webhook, whose secret is TIDEMARK_NOTIFY_SECRET")
	f.Var(&s.command, prefix+"command", "a worker to run instead, such as 'python3 worker.py'")
	f.Var(&s.passEnv, prefix+"pass-env", "`name` of a variable that the worker inherits")
	f.Var(&s.tables, prefix+"tables", "`pattern` of logical tables to deliver (default all)")
	f.Var(&s.exclude, prefix+"exclude", "`pattern` of tables not to deliver")
	f.Var(&s.operations, prefix+"operations", "some of insert, update, delete, snapshot and notices (default all)")
	f.Var(&s.changed, prefix+"changed", "deliver only those updates that change such a `column`")
	f.StringVar(&s.where, prefix+"where", "", "`condition` on rows, such as \"status = 'paid' AND total >= 100\"")
	f.StringVar(&s.undecided, prefix+"undecided", filter.Stop, "`what` to do with a row that lacks a filter's column: stop, deliver or skip")
	f.StringVar(&s.start, prefix+"start", "latest", "`where` in Kafka the first start begins: latest or earliest")
	f.IntVar(&s.batchSize, prefix+"batch-size", 500, "the most `changes` in a batch")
	f.Var(&s.batchBytes, prefix+"batch-bytes", "the most bytes in a batch; a larger change goes alone")
	f.DurationVar(&s.batchWait, prefix+"batch-wait", 200*time.Millisecond, "how long a batch waits to fill")
	f.DurationVar(&s.timeout, prefix+"timeout", 30*time.Second, "how long the receiver may take over a batch")
	f.DurationVar(&s.maxBackoff, prefix+"max-backoff", 30*time.Second, "the longest pause between tries")
	f.DurationVar(&s.giveUpAfter, prefix+"give-up-after", 10*time.Minute, "how long one change may crash a sound receiver before it is a dead letter")
	f.IntVar(&s.maxDeadLetters, prefix+"max-dead-letters", 100, "`number` of open dead letters at which the subscription waits instead")
	secret.Var(&s.secrets, prefix+"secret", "")
	secret.StringVar(&s.authorization, prefix+"authorization", "", "")
}

// nextSubscription returns the settings of one more entry of the file's subscriptions.
func (o *options) nextSubscription() *pflag.FlagSet {
	s, f := new(subscriptionOptions), pflag.NewFlagSet("", pflag.ContinueOnError)
	o.subscriptions = append(o.subscriptions, s)
	s.addFlags(f, f, "", "")
	return f
}

// checkNotifyFlags must run while only the command line has been read.
func (o *options) checkNotifyFlags() error {
	if strings.ContainsAny(o.subscription.url, "@?") {
		return errors.New("--notify-url has a password or a query, which other users of the machine can see: set TIDEMARK_NOTIFY_URL instead")
	}
	return nil
}

func (o *options) notifyConfig() (cfg notify.Config, err error) {
	if cfg.Kafka, err = o.kafkaConfig(); err != nil {
		return cfg, err
	}
	all, given := o.subscriptions, ""
	o.groups[notifyFlags].VisitAll(func(f *pflag.Flag) {
		if f.Changed {
			given = f.Name
		}
	})
	if given != "" && len(all) > 0 {
		return cfg, fmt.Errorf("both %s and subscriptions are set: move the one into the file's list, without its %s", given, notifyPrefix)
	} else if given != "" {
		all = []*subscriptionOptions{&o.subscription}
	}
	for _, s := range all {
		if err := topic.CheckName(s.name); err != nil {
			return cfg, fmt.Errorf("the name of a subscription %w", err)
		}
		if slices.ContainsFunc(cfg.Subscriptions, func(other *notify.Subscription) bool { return other.Name == s.name }) {
			return cfg, fmt.Errorf("two subscriptions are named %s", s.name)
		}
		one, err := s.config()
		if err != nil {
			return cfg, fmt.Errorf("subscription %s: %w", s.name, err)
		}
		cfg.Subscriptions = append(cfg.Subscriptions, one)
	}
	return cfg, nil
}

func (s *subscriptionOptions) config() (cfg *notify.Subscription, err error) {
	cfg = &notify.Subscription{
		Name: s.name, Earliest: s.start == "earliest", BatchSize: s.batchSize, BatchBytes: int(s.batchBytes), BatchWait: s.batchWait,
		MaxBackoff: s.maxBackoff, GiveUpAfter: s.giveUpAfter, MaxDeadLetters: s.maxDeadLetters,
	}
	if err := s.checkRanges(); err != nil {
		return nil, err
	}
	if cfg.Filter, err = filter.Parse(s.operations, s.changed, s.where, s.undecided); err != nil {
		return nil, err
	}
	sorted := func(patterns []string) []string { return slices.Compact(slices.Sorted(slices.Values(patterns))) }
	if cfg.Terms, err = subscription.NewTerms(&tidemarkv1.Terms{Tables: sorted(s.tables), Exclude: sorted(s.exclude), Filters: cfg.Filter.String()}); err != nil {
		return nil, err
	}
	switch {
	case (s.url == "") == (len(s.command) == 0):
		return nil, errors.New("set either url, for a webhook, or command, for a worker")
	case s.url != "":
		cfg.Webhook, err = s.endpoint()
	default:
		cfg.Worker, err = s.worker()
	}
	return cfg, err
}

func (s *subscriptionOptions) checkRanges() error {
	if s.start != "latest" && s.start != "earliest" {
		return fmt.Errorf("start is %.40q and must be latest or earliest", s.start)
	}
	return cmp.Or(
		within("batch-size", s.batchSize, 1, 100_000), within("batch-bytes", s.batchBytes, 1<<10, 64<<20),
		within("batch-wait", s.batchWait, time.Millisecond, time.Minute), within("timeout", s.timeout, 10*time.Millisecond, time.Hour),
		within("max-backoff", s.maxBackoff, 10*time.Millisecond, time.Hour), within("give-up-after", s.giveUpAfter, 0, 10*365*24*time.Hour),
		within("max-dead-letters", s.maxDeadLetters, 0, 100_000))
}

func within[T cmp.Ordered](name string, value, least, most T) error {
	if value < least || value > most {
		return fmt.Errorf("%s is %v and must be from %v to %v", name, value, least, most)
	}
	return nil
}

func (s *subscriptionOptions) endpoint() (e *webhook.Endpoint, err error) {
	e = &webhook.Endpoint{Authorization: s.authorization, Timeout: s.timeout}
	if e.URL, err = webhook.ParseURL(s.url); err != nil {
		return nil, fmt.Errorf("url %w", err)
	}
	switch {
	case len(s.secrets) == 0:
		return nil, fmt.Errorf("a webhook needs a secret to sign with: make one with `%s`, and give it as TIDEMARK_NOTIFY_SECRET, or as secret in the file's entry", webhook.MakeSecret)
	case strings.ContainsFunc(s.authorization, unicode.IsControl):
		return nil, errors.New("authorization must be one line, such as Bearer TOKEN")
	case len(s.passEnv) > 0:
		return nil, errors.New("pass-env is for a worker, and this is a webhook")
	}
	for _, secret := range strings.Fields(strings.Join(s.secrets, " ")) {
		key, err := webhook.ParseSecret(secret)
		if err != nil {
			return nil, fmt.Errorf("each secret %w", err)
		}
		e.Keys = append(e.Keys, key)
	}
	return e, nil
}

func (s *subscriptionOptions) worker() (*notify.Worker, error) {
	if slices.ContainsFunc(s.passEnv, func(name string) bool { return strings.Contains(name, "=") || strings.HasPrefix(name, "TIDEMARK_") }) {
		return nil, errors.New("pass-env must list only the names of variables, and none of Tidemark's own")
	}
	return &notify.Worker{Command: s.command, PassEnv: s.passEnv, Timeout: s.timeout}, nil
}
