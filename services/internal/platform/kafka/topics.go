package kafka

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"go.uber.org/zap"

	"github.com/tidemark-cdc/tidemark/services/internal/platform/run"
)

// Topic is a topic as the cluster has it.
type Topic struct {
	Partitions int32
	Replicas   int
	// Brokers is how many the cluster has now.
	Brokers  int
	Settings map[string]string
}

// MaxRecordBytes returns the size of the largest batch that the topic accepts.
func (t *Topic) MaxRecordBytes() int {
	const kafkaDefault = 1048588
	if limit, err := strconv.Atoi(t.Settings["max.message.bytes"]); err == nil {
		return limit
	}
	return kafkaDefault
}

// Describe returns a topic, or nil if it does not exist.
func Describe(ctx context.Context, client *kgo.Client, name string) (*Topic, error) {
	admin := kadm.NewClient(client)
	metadata, err := admin.Metadata(ctx, name)
	details := metadata.Topics
	if err == nil {
		err = details.Error()
	}
	var configs kadm.ResourceConfigs
	if err == nil {
		configs, err = admin.DescribeTopicConfigs(ctx, name)
	}
	if err == nil {
		_, err = configs.On(name, func(c *kadm.ResourceConfig) error { return c.Err })
	}
	switch {
	case errors.Is(err, kerr.UnknownTopicOrPartition):
		return nil, nil
	case errors.Is(err, kerr.TopicAuthorizationFailed):
		return nil, run.StopError{Cause: run.Finding{Problem: "Kafka does not let this client describe topic " + name, Fix: requestACLs}}
	case err != nil:
		return nil, fmt.Errorf("describe topic %s: %w", name, err)
	}
	partitions := details[name].Partitions
	t := &Topic{Partitions: int32(len(partitions)), Replicas: partitions.NumReplicas(), Brokers: len(metadata.Brokers), Settings: map[string]string{}}
	for _, config := range configs[0].Configs {
		t.Settings[config.Key] = config.MaybeValue()
	}
	return t, nil
}

const (
	requestACLs  = "request the topics and ACLs that `tidemark check` prints"
	metadataWait = 20 * time.Millisecond
)

// Ensure creates a topic if it is missing, and refuses one that is unsafe.
func Ensure(ctx context.Context, client *kgo.Client, spec Spec, log *zap.Logger) (*Topic, error) {
	t, err := Describe(ctx, client, spec.Name)
	if t == nil && err == nil {
		err = Create(ctx, client, spec, false)
	}
	// Brokers learn of a new topic a moment after the controller.
	for t == nil && err == nil {
		if t, err = Describe(ctx, client, spec.Name); t == nil && err == nil {
			err = run.Sleep(ctx, metadataWait)
		}
	}
	if err != nil {
		return nil, err
	}
	var found run.Findings
	spec.Check(&found, t)
	found.LogWarnings(log)
	return t, found.Err()
}

// Create makes a topic with up to three replicas, or with dryRun only asks
// whether the cluster would.
func Create(ctx context.Context, client *kgo.Client, spec Spec, dryRun bool) error {
	admin := kadm.NewClient(client)
	brokers, err := admin.ListBrokers(ctx)
	if err != nil {
		return fmt.Errorf("list Kafka's brokers: %w", err)
	}
	replicas, settings := min(len(brokers), 3), map[string]*string{}
	for name, value := range spec.Settings {
		settings[name] = &value
	}
	if replicas == 3 {
		settings["min.insync.replicas"] = new("2")
	}
	create := admin.CreateTopics
	if dryRun {
		create = admin.ValidateCreateTopics
	}
	answers, err := create(ctx, spec.Partitions, int16(replicas), settings, spec.Name)
	if err == nil {
		err = answers[spec.Name].Err
	}
	switch {
	case err == nil || errors.Is(err, kerr.TopicAlreadyExists):
		return nil
	case errors.Is(err, kerr.TopicAuthorizationFailed), errors.Is(err, kerr.ClusterAuthorizationFailed), errors.Is(err, kerr.PolicyViolation),
		errors.Is(err, kerr.InvalidConfig), errors.Is(err, kerr.InvalidTopicException), errors.Is(err, kerr.InvalidPartitions):
		return run.StopError{Cause: run.Finding{
			Problem: strings.TrimSpace(fmt.Sprintf("Kafka refuses to create topic %s: %v %s", spec.Name, err, answers[spec.Name].ErrMessage)),
			Fix:     requestACLs,
		}}
	default:
		return fmt.Errorf("create topic %s: %w", spec.Name, err)
	}
}
