package capture

import (
	"context"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"
	"go.uber.org/zap"

	tidemarkv1 "github.com/tidemark-cdc/tidemark/proto/tidemark/v1"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/kafka"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/run"
	"github.com/tidemark-cdc/tidemark/services/internal/source/ingest"
)

// SourceReport is what checking one source found.
type SourceReport struct {
	// Address and Product are empty unless a server answered.
	Address, Product string
	Tables           int
	Findings         run.Findings
	Cascades         []ingest.CascadingKey
	// Topics are those that the source needs for the tables it now has.
	Topics []kafka.Spec
}

// CheckSource changes nothing and fences nobody. With a client, it also checks
// that the stream could carry on from its checkpoint.
func CheckSource(ctx context.Context, cfg *Config, source ingest.Config, client *kgo.Client) SourceReport {
	report := SourceReport{Topics: append(cfg.ownSpecs(source.Name), cfg.noticesSpec(""))}
	var from *tidemarkv1.Checkpoint
	var rules []byte
	var stateErr error
	if client != nil {
		stored := newState(cfg.Kafka, source, client, zap.NewNop())
		if from, stateErr = peekState(ctx, stored); stateErr == nil {
			rules, stateErr = stored.columnRules(ctx, from)
		}
	}
	if from.GetRetired() != 0 {
		report.Findings.Warn("remove it from the settings", "this source was retired, so its server was not checked")
		return report
	}
	mysql, err := ingest.Open(ctx, source)
	if err != nil {
		report.Findings.Add(err)
		return report
	}
	defer mysql.Close()
	tables := mysql.Tables()
	report.Address, report.Product, report.Tables, report.Findings = mysql.Address(), mysql.Product(), len(tables), mysql.Findings
	report.Findings = append(report.Findings, cfg.checkDatabases(source, tables)...)
	databases := make([]string, len(tables))
	for i, table := range tables {
		databases[i] = table.Database
	}
	for _, database := range slices.Compact(databases) {
		report.Topics = append(report.Topics, cfg.databaseSpecs(database)...)
	}
	report.Cascades, err = mysql.CascadingKeys()
	report.Findings.Add(err)
	report.Findings = append(report.Findings, mysql.CheckSnapshots(from == nil)...)
	switch {
	case stateErr != nil:
		report.Findings.Add(stateErr)
	case report.Findings.Err() == nil && (from == nil || from.GetEpoch() != source.AbandonEpoch):
		if err = mysql.Follow(ctx, from); err == nil {
			err = withWayOn(mysql.CheckStart(ctx, ingest.State{Checkpoint: from, ColumnRules: rules}), from)
		}
		if report.Findings.Add(err); err == nil {
			report.Findings = append(report.Findings, mysql.SurveyRules(rules)...)
		}
	}
	return report
}

// peekState returns the last checkpoint, or nil before the first start.
func peekState(ctx context.Context, stored *state) (from *tidemarkv1.Checkpoint, err error) {
	exists := func(name string) bool {
		t, _ := kafka.Describe(ctx, stored.client, name) // CheckTopics reports a failure
		return t != nil
	}
	if exists(stored.topic) {
		from, err = stored.peek(ctx)
	}
	if from == nil && err == nil && exists(stored.ledger) {
		return stored.lost(ctx)
	}
	return from, err
}

// CheckTopics finds topics that are unsafe, or missing and impossible to create.
func CheckTopics(ctx context.Context, client *kgo.Client, specs []kafka.Spec) run.Findings {
	var found run.Findings
	for _, spec := range specs {
		switch t, err := kafka.Describe(ctx, client, spec.Name); {
		case err != nil:
			found.Add(err)
		case t == nil:
			found.Add(kafka.Create(ctx, client, spec, true))
		default:
			spec.Check(&found, t)
		}
	}
	return found
}

// ACLs returns what capture must be allowed to do.
func (c *Config) ACLs() []kafka.ACL {
	const service = "capture"
	namespace := c.Kafka.Namespace
	own := []string{"Read", "Write", "DescribeConfigs", "Create"}
	acls := append(c.Kafka.ChangeTopics(service, own[1:]...), kafka.Literal(service, "topic", namespace.Schemas(), own...),
		kafka.Literal(service, "topic", namespace.Control(), own...))
	for _, source := range c.Sources {
		acls = append(acls,
			kafka.Literal(service, "topic", namespace.State(source.Name), own...),
			kafka.Literal(service, "topic", namespace.Ledger(source.Name), own...),
			kafka.Literal(service, "transactional-id", namespace.TransactionalID(source.Name), "Write"))
	}
	return acls
}
