package quality

import (
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/clickhouse"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/kafka"
)

// Config says what to watch.
type Config struct {
	Kafka      kafka.Config
	ClickHouse clickhouse.Config
	// Sources hold readiness back even before they first report. Those that have
	// a ledger are followed whether or not they are listed.
	Sources map[string]change.Filter
	// Groups are consumer groups to show in the status and the metrics. Any group
	// can be asked about.
	Groups        []string
	BusinessTimes []BusinessTime
	// AutoRepair reloads missing rows without an operator.
	AutoRepair bool
	// AutoHeal has tables read again after changes that MySQL did not log, or logged in part.
	AutoHeal bool
	Verify   VerifySchedule
	// MaxDelay is how far a stage may lag before that is an incident.
	MaxDelay time.Duration
	// RecheckShare is the part of the time spent checking old ranges again.
	RecheckShare float64
	// Webhook is told of incidents, unless it is nil. It may hold a secret.
	Webhook *url.URL
	// Token, when set, must come with every request.
	Token string
}

// ACLs returns what quality must be allowed to do.
func (c Config) ACLs() []kafka.ACL {
	namespace := c.Kafka.Namespace
	acls := append(c.Kafka.ChangeTopics(service, "Read"),
		kafka.ACL{Service: service, Resource: "topic", Pattern: "prefixed", Name: namespace.Ledger(""), Operations: []string{"Read"}},
		kafka.ACL{Service: service, Resource: "topic", Pattern: "prefixed", Name: namespace.DeadLetters(""), Operations: []string{"Read"}},
		kafka.ACL{Service: service, Resource: "group", Pattern: "prefixed", Name: namespace.NotifyGroup(""), Operations: []string{"Describe"}},
		kafka.Literal(service, "topic", namespace.Schemas(), "Read"), kafka.Literal(service, "topic", namespace.Control(), "Read", "Write"))
	for _, group := range slices.Concat([]string{namespace.LoaderGroup()}, c.Groups) {
		acls = append(acls, kafka.Literal(service, "group", group, "Describe"))
	}
	return acls
}

// BusinessTime names the column in which the application stamps a table's rows,
// and how long after that a row may still be committed.
type BusinessTime struct {
	Pattern change.Pattern
	Column  string
	Window  time.Duration
	// Zone is that of a DATETIME or DATE column.
	Zone *time.Location
}

// ParseBusinessTime reads "pattern=column window [zone]".
func ParseBusinessTime(text string, parseDuration func(string) (time.Duration, error)) (b BusinessTime, err error) {
	pattern, rest, _ := strings.Cut(text, "=")
	parts := append(strings.Fields(rest), "UTC")
	if len(parts) < 3 || len(parts) > 4 {
		return b, fmt.Errorf("%q must look like 'shop.orders=created_at 10m Asia/Shanghai', where the zone is optional", text)
	}
	b.Column = parts[0]
	if b.Pattern, err = change.ParsePattern(strings.TrimSpace(pattern), false); err != nil {
		return b, err
	}
	if b.Window, err = parseDuration(parts[1]); err != nil {
		return b, err
	}
	b.Zone, err = loadZone(parts[2])
	return b, err
}

// businessTime returns the first rule that matches a table, or nil.
func (c *Config) businessTime(name change.Name) *BusinessTime {
	if i := slices.IndexFunc(c.BusinessTimes, func(b BusinessTime) bool { return b.Pattern.Match(name) }); i >= 0 && name.Table != "" {
		return &c.BusinessTimes[i]
	}
	return nil
}
