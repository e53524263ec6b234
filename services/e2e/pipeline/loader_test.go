package pipeline_test

import (
	"fmt"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tidemark-cdc/tidemark/sdk/format/canal"
	"github.com/tidemark-cdc/tidemark/sdk/topic"
	"github.com/tidemark-cdc/tidemark/services/e2e/testbed"
)

func TestLoadersRaceOnMigrationsAndRefuseANewerSchema(t *testing.T) {
	t.Parallel()
	p := newPipe(t, sharedMySQL)
	var loaders []*testbed.Service
	for range 4 {
		loaders = append(loaders, p.launchLoader("--retention", "90d"))
	}
	for _, loader := range loaders {
		p.ready(loader)
	}
	p.capture()
	stop := p.write()
	p.awaitLoading(loaders...)
	for _, loader := range loaders[1:] {
		must(t, loader.Stop())
	}
	stop()
	p.verify()
	p.expectQuery("SELECT arraySort(groupUniqArray(version)) FROM @.migrations", "[1,2,3,4,5]")

	p.query("INSERT INTO @.migrations (version) VALUES (99)")
	p.expectStop(p.launchLoader(), "schema version 99", "upgrade Tidemark")
}

func TestUnreadableAndDeletedRecordsGoToRejects(t *testing.T) {
	t.Parallel()
	p := newPipe(t, sharedMySQL)
	p.capture("--partitions", "1")
	loader := p.loader()
	p.exec("CREATE TABLE t (id INT PRIMARY KEY); INSERT INTO t VALUES (1)")
	p.awaitCapture()
	name := p.namespace.Data(p.name)
	format := kgo.RecordHeader{Key: topic.HeaderFormat, Value: []byte(canal.Format)}
	must(t, p.client().ProduceSync(t.Context(),
		&kgo.Record{Topic: name, Value: []byte("a stranger's \xff")},
		&kgo.Record{Topic: name, Value: []byte(`{"data":`), Headers: []kgo.RecordHeader{format, {Key: topic.HeaderID, Value: []byte("main/1/7")}}},
		&kgo.Record{Topic: name, Headers: []kgo.RecordHeader{format, {Key: topic.HeaderTable, Value: []byte("00000000000000ab")}}},
	).FirstErr())
	p.exec("INSERT INTO t VALUES (2)")
	p.awaitQuery("SELECT count() FROM @.history", "3")
	p.expectQuery("SELECT id, length(value), length(headers), extract(reason, 'header|not canal-json|no definition') FROM @.rejects ORDER BY first_offset",
		"\t14\t0\theader\nmain/1/7\t8\t2\tnot canal-json\n\t0\t2\tno definition")

	admin := p.admin()
	p.awaitNoLag(admin)
	must(t, loader.Stop())
	from, err := admin.ListEndOffsets(t.Context(), name)
	must(t, err)
	p.exec("INSERT INTO t VALUES (3), (4)")
	p.awaitCapture()
	upTo, err := admin.ListEndOffsets(t.Context(), name)
	must(t, err)
	deleted, err := admin.DeleteRecords(t.Context(), upTo.Offsets())
	must(t, err)
	must(t, deleted.Error())
	p.exec("INSERT INTO t VALUES (5)")
	loader = p.loader()
	p.awaitQuery("SELECT groupArray(gsn) FROM (SELECT gsn FROM @.history ORDER BY gsn)", "[1,2,3,6]")
	p.expectQuery("SELECT first_offset, last_offset FROM @.rejects WHERE reason LIKE '%deleted%'", fmt.Sprint(from[name][0].Offset, "\t", upTo[name][0].Offset-1))

	// Kafka forgets the offsets of a group that stays away.
	must(t, loader.Stop())
	_, err = admin.DeleteGroups(t.Context(), p.namespace.LoaderGroup())
	must(t, err)
	p.loader()
	p.awaitQuery("SELECT last_offset FROM @.rejects WHERE first_offset = 0 AND reason LIKE '%deleted%'", fmt.Sprint(upTo[name][0].Offset-1))
}

func (p *pipe) awaitNoLag(admin *kadm.Client) {
	p.t.Helper()
	group := p.namespace.LoaderGroup()
	eventually(p.t, func() error {
		lags, err := admin.Lag(p.t.Context(), group)
		if lag := lags[group].Lag; err == nil && (lag.IsEmpty() || lag.Total() != 0) {
			return fmt.Errorf("the group's lag is %v", lag.TotalByTopic())
		}
		return err
	})
}

func TestRetentionIsPerTableAndOutlastsItsFlags(t *testing.T) {
	t.Parallel()
	p := newPipe(t, sharedMySQL)
	p.capture()
	loader := p.loader()
	p.exec("CREATE TABLE plain (v INT); CREATE TABLE `it's_audit` (v INT); INSERT INTO plain VALUES (1); INSERT INTO `it's_audit` VALUES (1)")
	p.verify()
	must(t, loader.Stop())
	must(t, p.loader("--retention", "10d", "--table-retention", "*.it?s_*=365d").Stop())
	must(t, p.loader().Stop())

	// Copies as if loaded 20 days ago, and as if from a log of years ago loaded now.
	p.query("INSERT INTO @.history_rows SELECT * REPLACE (1 AS epoch, loaded_at - INTERVAL 20 DAY AS loaded_at, time - INTERVAL 20 DAY AS time) FROM @.history_rows WHERE op = 'INSERT'")
	p.query("INSERT INTO @.history_rows SELECT * REPLACE (2 AS epoch, time - INTERVAL 5 YEAR AS time) FROM (SELECT * FROM @.history_rows WHERE op = 'INSERT' AND epoch > 2)")
	p.query("OPTIMIZE TABLE @.history_rows FINAL")
	p.expectQuery("SELECT epoch, table FROM @.history WHERE epoch <= 2 ORDER BY ALL FORMAT TSVRaw", "1\tit's_audit\n2\tit's_audit\n2\tplain")
	p.expectQuery("SELECT default_compression_codec FROM system.parts WHERE database = '@' AND table = 'history_rows' AND active ORDER BY partition",
		"LZ4\nZSTD(3)\nLZ4")

	p.loader("--table-retention", "none")
	p.query("OPTIMIZE TABLE @.history_rows FINAL")
	p.expectQuery("SELECT count() FROM @.history WHERE epoch = 1", "0")
}
