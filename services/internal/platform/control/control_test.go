package control

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
	"go.uber.org/zap"

	tidemarkv1 "github.com/tidemark-cdc/tidemark/proto/tidemark/v1"
	"github.com/tidemark-cdc/tidemark/sdk/topic"
)

func TestRecordsThatAreNotUnderstoodChangeNothing(t *testing.T) {
	pause, err := topic.MessageRecord("control", Key("main", KindPause), &tidemarkv1.Pause{Paused: true})
	if err != nil {
		t.Fatal(err)
	}
	reader, bySource := &Reader{log: zap.NewNop()}, map[string]Requests{}
	for _, record := range []*kgo.Record{pause, {Key: []byte("main/snapshot")}, {Key: pause.Key}, {Key: []byte("main/retire"), Value: []byte("yes")}, {}} {
		if reader.take(record, bySource); len(bySource) != 1 || bySource["main"].State() != Paused {
			t.Fatalf("after the key %q the requests are %v", record.Key, bySource)
		}
	}
}

func TestLogsExpireARetentionAfterTheCheckpoint(t *testing.T) {
	paused := Requests{Pause: &tidemarkv1.Pause{Paused: true}}
	for want, cp := range map[int64]*tidemarkv1.Checkpoint{
		3610: {LogRetentionSeconds: 3600, Time: 10e6, Watermark: 5e6},
		3620: {LogRetentionSeconds: 3600, Time: 10e6, Watermark: 20e6},
		3630: {LogRetentionSeconds: 3600, Time: 10e6, Log: &tidemarkv1.LogPosition{FileCreated: 30}},
	} {
		if got := paused.Describe("main", cp).GetLogsExpire().GetSeconds(); got != want {
			t.Errorf("the logs after %v expire at %d, want %d", cp, got, want)
		}
	}
	for _, cp := range []*tidemarkv1.Checkpoint{nil, {Time: 10e6}, {LogRetentionSeconds: 3600, Time: 10e6, Retired: 10e6}} {
		if got := paused.Describe("main", cp).GetLogsExpire(); got != nil {
			t.Errorf("the logs after %v expire at %v", cp, got)
		}
	}
}
