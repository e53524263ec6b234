package pipeline_test

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	tidemarkv1 "github.com/tidemark-cdc/tidemark/proto/tidemark/v1"
	"github.com/tidemark-cdc/tidemark/sdk/topic"
	"github.com/tidemark-cdc/tidemark/services/e2e/oracle"
)

// check compares the stages with the ledger and with the guarantees.
func (e *evidence) check() error {
	total := last(e.ledger).GetGsn()
	inKafka, inHistory := make([]uint64, len(e.kafka)), make([]uint64, len(e.history))
	for i, m := range e.kafka {
		inKafka[i] = m.Tidemark.GSN
	}
	for i, row := range e.history {
		inHistory[i] = row.GSN
	}
	if err := cmp.Or(eachOnce("Kafka", inKafka, total), eachOnce("history", inHistory, total)); err != nil {
		return err
	}
	return errors.Join(e.checkKafkaOrder(), e.checkNumbering(), e.checkLedger())
}

func eachOnce(stage string, gsns []uint64, total uint64) error {
	slices.Sort(gsns)
	for i, gsn := range gsns {
		if want := uint64(i + 1); gsn < want {
			return fmt.Errorf("%s repeats gsn %d", stage, gsn)
		} else if gsn > want {
			return fmt.Errorf("%s lacks gsn %d", stage, want)
		}
	}
	if uint64(len(gsns)) != total {
		return fmt.Errorf("%s has %d changes and the ledger %d", stage, len(gsns), total)
	}
	return nil
}

func (e *evidence) checkKafkaOrder() error {
	previous := map[string]published{}
	for _, m := range e.kafka {
		if want := fmt.Sprintf("%s/%d/%d", m.Tidemark.Source, m.Tidemark.Epoch, m.Tidemark.GSN); m.id != want {
			return fmt.Errorf("the record of %s has the header %s", want, m.id)
		}
		if before, seen := previous[m.topic+m.key]; seen && (before.partition != m.partition || before.Tidemark.GSN > m.Tidemark.GSN) {
			return fmt.Errorf("the changes of %s are out of order at gsn %d", m.key, m.Tidemark.GSN)
		}
		previous[m.topic+m.key] = m
	}
	return nil
}

func (e *evidence) checkNumbering() error {
	var before stored
	for _, row := range e.history {
		switch {
		case row.UOW != before.UOW && row.UOW != before.UOW+1:
			return fmt.Errorf("uow jumps from %d to %d", before.UOW, row.UOW)
		case row.Micros < before.Micros || row.UOW == before.UOW && row.Micros != before.Micros:
			return fmt.Errorf("time goes from %d to %d at gsn %d", before.Micros, row.Micros, row.GSN)
		}
		before = row
	}
	return nil
}

func (e *evidence) checkLedger() error {
	byGSN := e.kafkaByGSN()
	var before *tidemarkv1.Checkpoint
	for _, entry := range e.ledger {
		cp := entry.GetCheckpoint()
		if entry.GetFirstGsn() != before.GetGsn()+1 || cp.GetWatermark() < before.GetWatermark() {
			return fmt.Errorf("the ledger goes from %v to %v", before, entry)
		}
		rows := e.history[before.GetGsn():cp.GetGsn()]
		if len(rows) > 0 && rows[0].Micros <= before.GetWatermark() {
			return fmt.Errorf("gsn %d came after a watermark that covered it", rows[0].GSN)
		}
		if err := cmp.Or(checkTallies(entry, rows), checkOffsets(entry, byGSN[before.GetGsn():cp.GetGsn()])); err != nil {
			return fmt.Errorf("gsn %d to %d: %w", entry.GetFirstGsn(), cp.GetGsn(), err)
		}
		before = cp
	}
	return nil
}

func checkTallies(entry *tidemarkv1.LedgerEntry, rows []stored) error {
	want, got := map[string]topic.Tally{}, map[string]topic.Tally{}
	for _, t := range entry.GetTables() {
		want[t.GetDatabase()+"."+t.GetTable()] = topic.Tally{Count: t.GetCount(), Identity: t.GetIdentitySum(), Content: t.GetContentSum()}
	}
	for _, row := range rows {
		tally := got[row.Database+"."+row.Table]
		tally.Merge(topic.Tally{Count: 1, Identity: row.Identity, Content: row.Content})
		got[row.Database+"."+row.Table] = tally
	}
	if !maps.Equal(got, want) {
		return fmt.Errorf("the sums of history are %v and those of the ledger %v", got, want)
	}
	return nil
}

func checkOffsets(entry *tidemarkv1.LedgerEntry, records []published) error {
	want, got := map[string][3]int64{}, map[string][3]int64{}
	for _, r := range entry.GetPartitions() {
		want[fmt.Sprint(r.GetTopic(), "/", r.GetPartition())] = [3]int64{r.GetFirstOffset(), r.GetLastOffset(), int64(r.GetCount())}
	}
	for _, m := range records {
		name := fmt.Sprint(m.topic, "/", m.partition)
		span, seen := got[name]
		if !seen {
			span[0] = m.offset
		}
		got[name] = [3]int64{span[0], m.offset, span[2] + 1}
	}
	if !maps.Equal(got, want) {
		return fmt.Errorf("the offsets in Kafka are %v and those in the ledger %v", got, want)
	}
	return nil
}

func (e *evidence) kafkaByGSN() []published {
	return slices.SortedFunc(slices.Values(e.kafka), func(a, b published) int { return cmp.Compare(a.Tidemark.GSN, b.Tidemark.GSN) })
}

// replaysTo replays a database's changes from history and from Kafka.
func (e *evidence) replaysTo(database string, want map[string][]oracle.Row) error {
	var fromHistory, fromKafka oracle.Replay
	for i, m := range e.kafkaByGSN() {
		if m.Database != database {
			continue
		}
		if err := cmp.Or(replayStored(&fromHistory, e.history[i]), replayPublished(&fromKafka, m)); err != nil {
			return fmt.Errorf("gsn %d: %w", i+1, err)
		}
	}
	if diff := oracle.Diff(want, fromHistory.Tables()); diff != "" {
		return fmt.Errorf("history of %s differs from MySQL:\n%s", database, diff)
	}
	if diff := oracle.Diff(want, fromKafka.Tables()); diff != "" {
		return fmt.Errorf("the topic of %s differs from MySQL:\n%s", database, diff)
	}
	return nil
}

func replayStored(replay *oracle.Replay, row stored) error {
	if row.Op == "TRUNCATE" {
		replay.Truncate(row.Table)
	}
	var before, after oracle.Row
	err := errors.Join(json.Unmarshal([]byte(cmp.Or(row.Before, "null")), &before), json.Unmarshal([]byte(cmp.Or(row.After, "null")), &after))
	return cmp.Or(err, replay.Apply(row.Table, before, after))
}

// replayPublished reads a message as a consumer of Canal does.
func replayPublished(replay *oracle.Replay, m published) error {
	switch m.Type {
	case "INSERT":
		return replay.Apply(m.Table, nil, m.Data[0])
	case "DELETE":
		return replay.Apply(m.Table, m.Data[0], nil)
	case "UPDATE":
		before := maps.Clone(m.Data[0])
		maps.Copy(before, m.Old[0])
		return replay.Apply(m.Table, before, m.Data[0])
	case "TRUNCATE":
		replay.Truncate(m.Table)
	}
	return nil
}

func TestTheProofFailsOnPlantedDamage(t *testing.T) {
	t.Parallel()
	p := newPipe(t, sharedMySQL)
	p.capture()
	loader := p.loader()
	p.exec(`CREATE TABLE t (id INT PRIMARY KEY, v TEXT); INSERT INTO t VALUES (1, 'a'), (2, 'b'); UPDATE t SET v = 'c'; DELETE FROM t WHERE id = 2;`)
	sound := p.verify()
	want, err := oracle.Select(t.Context(), p.mysql.DB, p.name)
	must(t, err)
	row := slices.IndexFunc(sound.kafka, func(m published) bool { return m.Tidemark.GSN == 2 })

	for complaint, plant := range map[string]func(*evidence){
		"Kafka lacks gsn 2":     func(e *evidence) { e.kafka = slices.Delete(e.kafka, row, row+1) },
		"Kafka repeats gsn 2":   func(e *evidence) { e.kafka = append(e.kafka, e.kafka[row]) },
		"history lacks gsn 3":   func(e *evidence) { e.history[2] = e.history[3] },
		"history repeats gsn 4": func(e *evidence) { e.history = append(e.history, e.history[3]) },
		"history has 5 changes": func(e *evidence) { e.history = e.history[:5] },
		"out of order":          func(e *evidence) { slices.Reverse(e.kafka) },
		"offsets in Kafka":      func(e *evidence) { e.kafka[row].offset += 7 },
		"uow jumps":             func(e *evidence) { e.history[5].UOW++ },
		"after a watermark":     func(e *evidence) { e.history[0].Micros = 0 },
		"gsn 4":                 func(e *evidence) { e.history[1].After = `{"id":"1","v":"A"}` },
	} {
		e := &evidence{sound.ledger, slices.Clone(sound.kafka), slices.Clone(sound.history)}
		plant(e)
		err := e.check()
		if err == nil {
			err = e.replaysTo(p.name, want)
		}
		if err == nil || !strings.Contains(err.Error(), complaint) {
			t.Errorf("want a complaint of %q, got %v", complaint, err)
		}
	}

	must(t, loader.Stop())
	p.query("CREATE TABLE @.sound ENGINE = Memory AS SELECT * FROM @.history_rows WHERE gsn = 4")
	for column, altered := range map[string]string{
		"after": "replaceAll(after, 'c', 'C')", "before_middle": "upper(before_middle)", "key": "'[]'", "shard_table": "'u'",
		"commit_time": "commit_time + 1", "op": "'INSERT'", "key_change": "true", "table_version": "1", "exact": "'{}'", "statement": "'x'",
	} {
		p.query(fmt.Sprintf("INSERT INTO @.history_rows SELECT * REPLACE (%s AS %s) FROM @.sound", altered, column))
		if err := p.gather().check(); err == nil || !strings.Contains(err.Error(), "the sums of history") {
			t.Errorf("an altered %s gave %v", column, err)
		}
	}
}
