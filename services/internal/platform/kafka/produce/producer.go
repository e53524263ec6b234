// Package produce writes record batches to Kafka in transactions.
//
// franz-go supplies the connections and the protocol's messages. Its own
// producer is not used, since that copies and compresses every record on one
// goroutine for each broker; here batches are built on any core, and sent whole.
package produce

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/tidemark-cdc/tidemark/services/internal/platform/run"
)

// ClientOptions returns the options that a Producer's client must have.
//
// They keep to the protocol in which the client adds partitions to a transaction.
// In the later one the broker does, and sleeps 20 ms if the transaction before
// is still completing, as it is whenever commits follow each other closely.
func ClientOptions() []kgo.Opt {
	versions := kversion.Stable()
	versions.SetMaxKeyVersion(kmsg.Produce.Int16(), 11)
	versions.SetMaxKeyVersion(kmsg.AddPartitionsToTxn.Int16(), 3)
	versions.SetMaxKeyVersion(kmsg.EndTxn.Int16(), 4)
	return []kgo.Opt{kgo.MaxVersions(versions)}
}

// Producer is one holder of a transactional id, for one goroutine. After any
// error only Abort may be called: a new Producer then fences whatever this one
// still has under way.
type Producer struct {
	client       *kgo.Client
	name         string
	id           int64
	epoch        int16
	coordinator  *kgo.Broker
	firstTimeout time.Duration

	leaders   map[Partition]int32
	sequences map[Partition]int32
	// joined has the partitions of the open transaction.
	joined     map[Partition]bool
	unanswered bool
}

// Start takes a transactional id. When it returns, the earlier holder is fenced
// and its last transaction is decided. Transactions expire after timeout.
func Start(ctx context.Context, client *kgo.Client, name string, timeout time.Duration) (*Producer, error) {
	p := &Producer{client: client, name: name, firstTimeout: timeout, leaders: map[Partition]int32{}, sequences: map[Partition]int32{}, joined: map[Partition]bool{}}
	if err := p.take(ctx, timeout); err != nil {
		return nil, err
	}
	return p, nil
}

// SetTimeout changes the timeout, between two transactions. Kafka lets it be set
// only by taking the id again, so this fails if another took it meanwhile. A
// timeout that the brokers do not allow is halved until they do.
func (p *Producer) SetTimeout(ctx context.Context, timeout time.Duration) error {
	id, epoch := p.id, p.epoch
	err := p.take(ctx, timeout)
	for errors.Is(err, kerr.InvalidTransactionTimeout) && timeout > p.firstTimeout {
		timeout = max(timeout/2, p.firstTimeout)
		err = p.take(ctx, timeout)
	}
	if err == nil && (p.id != id || p.epoch != epoch+1) {
		return fmt.Errorf("the transactional id %s may have had another holder: %w", p.name, kerr.ProducerFenced)
	}
	return err
}

func (p *Producer) take(ctx context.Context, timeout time.Duration) error {
	clear(p.sequences)
	request := kmsg.NewPtrInitProducerIDRequest()
	request.TransactionalID, request.TransactionTimeoutMillis = &p.name, int32(timeout.Milliseconds())
	err := p.coordinate(ctx, func(coordinator *kgo.Broker) error {
		response, err := request.RequestWith(ctx, coordinator)
		if err != nil {
			return err
		}
		p.id, p.epoch = response.ProducerID, response.ProducerEpoch
		return kerr.ErrorForCode(response.ErrorCode)
	})
	if err != nil {
		return fmt.Errorf("take the transactional id %s: %w", p.name, err)
	}
	return nil
}

// Join adds partitions to the open transaction, and opens one if need be. Send
// does so too; joining many at once saves round trips.
func (p *Producer) Join(ctx context.Context, partitions ...Partition) error {
	added := map[string][]int32{}
	for _, partition := range partitions {
		if !p.joined[partition] {
			p.joined[partition] = true
			added[partition.Topic] = append(added[partition.Topic], partition.Number)
		}
	}
	if len(added) == 0 {
		return nil
	}
	request := kmsg.NewPtrAddPartitionsToTxnRequest()
	request.TransactionalID, request.ProducerID, request.ProducerEpoch = p.name, p.id, p.epoch
	for topic, numbers := range added {
		request.Topics = append(request.Topics, kmsg.AddPartitionsToTxnRequestTopic{Topic: topic, Partitions: numbers})
	}
	return p.coordinate(ctx, func(coordinator *kgo.Broker) error {
		response, err := request.RequestWith(ctx, coordinator)
		if err != nil {
			return err
		}
		var skipped error
		for _, topic := range response.Topics {
			for _, partition := range topic.Partitions {
				switch err := kerr.ErrorForCode(partition.ErrorCode); {
				case errors.Is(err, kerr.OperationNotAttempted): // another partition has the cause
					skipped = err
				case err != nil:
					return fmt.Errorf("add %s to a Kafka transaction: %w", topic.Topic, err)
				}
			}
		}
		return skipped
	})
}

// Commit ends the open transaction. After an error it may have committed or not.
func (p *Producer) Commit(ctx context.Context) error { return p.end(ctx, true) }

// Abort discards the open transaction, if there is one. While a batch may still
// arrive it does nothing: fencing or the timeout will, and they also shut that batch out.
func (p *Producer) Abort(ctx context.Context) error {
	if p.unanswered {
		return nil
	}
	return p.end(ctx, false)
}

func (p *Producer) end(ctx context.Context, commit bool) error {
	if len(p.joined) == 0 {
		return nil
	}
	clear(p.joined)
	request := kmsg.NewPtrEndTxnRequest()
	request.TransactionalID, request.ProducerID, request.ProducerEpoch, request.Commit = p.name, p.id, p.epoch, commit
	err := p.coordinate(ctx, func(coordinator *kgo.Broker) error {
		response, err := request.RequestWith(ctx, coordinator)
		if err != nil {
			// Were we to go on, this request could still arrive and end a later transaction.
			return finalError{err}
		}
		return kerr.ErrorForCode(response.ErrorCode)
	})
	if err != nil {
		return fmt.Errorf("end a Kafka transaction: %w", err)
	}
	return nil
}

// coordinate makes a request of the transaction's coordinator, wherever it moves.
func (p *Producer) coordinate(ctx context.Context, request func(*kgo.Broker) error) error {
	return retry(ctx, func() error {
		if p.coordinator == nil {
			if err := p.findCoordinator(ctx); err != nil {
				return err
			}
		}
		err := request(p.coordinator)
		if err != nil && !errors.Is(err, kerr.ConcurrentTransactions) {
			p.coordinator = nil
		}
		return err
	})
}

func (p *Producer) findCoordinator(ctx context.Context) error {
	const transactionCoordinator = 1
	request := kmsg.NewPtrFindCoordinatorRequest()
	request.CoordinatorKey, request.CoordinatorType = p.name, transactionCoordinator
	response, err := request.RequestWith(ctx, p.client)
	if err == nil {
		err = kerr.ErrorForCode(response.ErrorCode)
	}
	if err == nil {
		p.coordinator = p.client.Broker(int(response.NodeID))
	}
	return err
}

// finalError is a failure that must not be retried.
type finalError struct{ error }

func (e finalError) Unwrap() error { return e.error }

// retry repeats what a broker asks to have repeated, or did not answer, until ctx ends.
func retry(ctx context.Context, attempt func() error) error {
	const longest = 500 * time.Millisecond
	var earlier error
	for pause := 250 * time.Microsecond; ; pause = min(pause*3/2, longest) {
		err := attempt()
		refusal, answered := errors.AsType[*kerr.Error](err)
		switch {
		case err == nil || errors.As(err, new(finalError)):
			return err
		case errors.Is(err, kerr.TopicAuthorizationFailed) || errors.Is(err, kerr.TransactionalIDAuthorizationFailed):
			return run.Stopf("%w; `tidemark check` prints the ACLs to request", err)
		case answered && !refusal.Retriable && !errors.Is(err, kerr.ConcurrentTransactions):
			return err
		case ctx.Err() != nil:
			return cmp.Or(earlier, err)
		}
		earlier = err
		_ = run.Sleep(ctx, pause)
	}
}
