package pipeline_test

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	tidemarkv1 "github.com/tidemark-cdc/tidemark/proto/tidemark/v1"
	"github.com/tidemark-cdc/tidemark/sdk/consumer"
	"github.com/tidemark-cdc/tidemark/sdk/topic"
	"github.com/tidemark-cdc/tidemark/services/e2e/oracle"
	"github.com/tidemark-cdc/tidemark/services/internal/store/history"
)

// evidence is what each stage holds for one epoch, read without Tidemark's decoders.
type evidence struct {
	ledger  []*tidemarkv1.LedgerEntry
	kafka   []published // in each partition's order
	history []stored    // by gsn
}

type published struct {
	topic     string
	partition int32
	offset    int64
	key, id   string

	Data, Old       []oracle.Row
	Type            string
	Database, Table string
	Tidemark        struct {
		Source     string
		Epoch, GSN uint64
	} `json:"_tidemark"`
}

type stored struct {
	GSN, UOW                                      uint64
	Micros                                        int64
	Op, Database, Table, Before, After, Statement string
	Identity, Content                             uint64
}

// scan visits the committed records that a topic holds now.
func (p *pipe) scan(client *kgo.Client, name string, partition int32, visit func(*kgo.Record) error) error {
	ctx, cancel := context.WithTimeout(p.t.Context(), patience)
	defer cancel()
	start, end, err := consumer.Bounds(ctx, client, name, partition)
	if err != nil {
		return err
	}
	return consumer.Scan(ctx, p.connection(), consumer.Range{Topic: name, Partition: partition, Start: start, End: end}, visit)
}

// ledger returns the entries of the latest epoch.
func (p *pipe) ledger() (entries []*tidemarkv1.LedgerEntry, err error) {
	client := p.client()
	defer client.Close()
	err = p.scan(client, p.namespace.Ledger(p.source), 0, func(r *kgo.Record) error {
		entry := new(tidemarkv1.LedgerEntry)
		if err := topic.ReadMessage(r, entry); err != nil {
			return err
		}
		if len(entries) > 0 && entries[0].GetCheckpoint().GetEpoch() != entry.GetCheckpoint().GetEpoch() {
			entries = nil
		}
		entries = append(entries, entry)
		return nil
	})
	return entries, err
}

// awaitCheckpoint returns the ledger once its last checkpoint satisfies reached.
func (p *pipe) awaitCheckpoint(reached func(*tidemarkv1.Checkpoint) bool) (entries []*tidemarkv1.LedgerEntry) {
	p.t.Helper()
	eventually(p.t, func() (err error) {
		if entries, err = p.ledger(); err != nil || len(entries) == 0 {
			return fmt.Errorf("no ledger: %w", err)
		}
		if !reached(last(entries)) {
			return fmt.Errorf("the checkpoint is still %v", last(entries))
		}
		return nil
	})
	return entries
}

func last(entries []*tidemarkv1.LedgerEntry) *tidemarkv1.Checkpoint {
	return entries[len(entries)-1].GetCheckpoint()
}

// awaitCapture returns the ledger once capture has passed the log's present end.
func (p *pipe) awaitCapture() []*tidemarkv1.LedgerEntry {
	p.t.Helper()
	end, err := p.mysql.LogEnd(p.t.Context())
	must(p.t, err)
	return p.awaitCheckpoint(func(cp *tidemarkv1.Checkpoint) bool {
		at := cp.GetLog()
		return cmp.Or(cmp.Compare(len(at.GetFile()), len(end.File)), cmp.Compare(at.GetFile(), end.File), cmp.Compare(at.GetOffset(), end.Offset)) >= 0
	})
}

// gather waits for the pipeline to catch up, and reads every stage.
func (p *pipe) gather() *evidence {
	p.t.Helper()
	e := &evidence{ledger: p.awaitCapture()}
	cp := last(e.ledger)
	from := fmt.Sprintf("FROM @.history WHERE source = '%s' AND epoch = %d", p.source, cp.GetEpoch())
	p.awaitQuery(fmt.Sprintf("SELECT uniqExact(gsn) >= %d %s", cp.GetGsn(), from), "1")
	lines := p.query(fmt.Sprintf(`SELECT gsn, uow, toUnixTimestamp64Micro(time) AS micros, op, database, table, before, after, statement,
		%s AS identity, %s AS content %s ORDER BY gsn SETTINGS output_format_json_quote_64bit_integers = 0 FORMAT JSONEachRow`,
		history.IdentityHash, history.ContentHash, from))
	for line := range strings.Lines(lines) {
		var row stored
		must(p.t, json.Unmarshal([]byte(line), &row))
		e.history = append(e.history, row)
	}
	e.kafka = slices.DeleteFunc(p.published(), func(m published) bool { return m.Tidemark.Source != p.source || m.Tidemark.Epoch != cp.GetEpoch() })
	return e
}

// published returns the records of all data and notices topics.
func (p *pipe) published() (all []published) {
	p.t.Helper()
	client := p.client()
	topics, err := kadm.NewClient(client).ListTopics(p.t.Context())
	must(p.t, err)
	topics.EachPartition(func(d kadm.PartitionDetail) {
		if !strings.HasPrefix(d.Topic, p.name+".") && !strings.HasPrefix(d.Topic, p.name+"-notices") {
			return
		}
		must(p.t, p.scan(client, d.Topic, d.Partition, func(r *kgo.Record) error {
			all = append(all, published{topic: r.Topic, partition: r.Partition, offset: r.Offset, key: string(r.Key), id: string(topic.Header(r, topic.HeaderID))})
			return json.Unmarshal(r.Value, &all[len(all)-1])
		}))
	})
	return all
}

// verify proves that both stages hold each change once, and that replaying
// either gives what MySQL's SELECT does.
func (p *pipe) verify(databases ...string) *evidence {
	p.t.Helper()
	e := p.gather()
	must(p.t, e.check())
	if len(databases) == 0 {
		databases = []string{p.name}
	}
	for _, database := range databases {
		want, err := oracle.Select(p.t.Context(), p.mysql.DB, database)
		must(p.t, err)
		must(p.t, e.replaysTo(database, want))
	}
	return e
}

// notices lists the notices in history as "OP table".
func (e *evidence) notices(database string) (found []string) {
	for _, row := range e.history {
		if row.Before+row.After == "" && row.Database == database {
			found = append(found, row.Op+" "+row.Table)
		}
	}
	return found
}
