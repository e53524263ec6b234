package produce_test

import (
	"errors"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-cdc/tidemark/services/internal/platform/kafka/produce"
)

func TestANewTimeoutIsTheLongestAllowedAndNeverLetsAFencedProducerBack(t *testing.T) {
	ctx, cluster, client, producer := start(t)
	asked := make(chan time.Duration, 10)
	cluster.ControlKey(kmsg.InitProducerID.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
		millis := request.(*kmsg.InitProducerIDRequest).TransactionTimeoutMillis
		asked <- time.Duration(millis) * time.Millisecond
		return nil, nil, false
	})
	must(t, producer.Send(ctx, batchOf(t, 0, "none", "a")))
	must(t, producer.Commit(ctx))
	must(t, producer.SetTimeout(ctx, 20*time.Minute))
	if first, second := <-asked, <-asked; first != 20*time.Minute || second != 10*time.Minute {
		t.Errorf("it asked for %s and then %s", first, second)
	}
	must(t, producer.Send(ctx, batchOf(t, 0, "none", "b")))
	must(t, producer.Commit(ctx))

	_, err := produce.Start(ctx, client, "id", time.Minute)
	must(t, err)
	if err := producer.SetTimeout(ctx, time.Minute); !errors.Is(err, kerr.ProducerFenced) {
		t.Errorf("after a takeover: %v", err)
	}
}
