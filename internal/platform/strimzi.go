package platform

import (
	"cmp"
	"encoding/json"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/windlass-cd/windlass/internal/manifest"
)

const (
	kafkaPort      = 9092
	strimziVersion = "kafka.strimzi.io/v1"
	scram          = "scram-sha-512"
)

type (
	typed struct {
		Type string `json:"type"`
	}
	kafkaSpec struct {
		Kafka struct {
			Version       string           `json:"version,omitempty"`
			Listeners     []kafkaListener  `json:"listeners"`
			Authorization *typed           `json:"authorization,omitempty"`
			Config        map[string]int32 `json:"config"`
		} `json:"kafka"`
		EntityOperator struct {
			TopicOperator struct{} `json:"topicOperator"`
			UserOperator  struct{} `json:"userOperator"`
		} `json:"entityOperator"`
	}
	kafkaListener struct {
		Name           string `json:"name"`
		Port           int32  `json:"port"`
		Type           string `json:"type"`
		TLS            bool   `json:"tls"`
		Authentication *typed `json:"authentication,omitempty"`
	}
	nodePoolSpec struct {
		Replicas int32    `json:"replicas"`
		Roles    []string `json:"roles"`
		Storage  struct {
			Type  string `json:"type"`
			Size  string `json:"size"`
			Class string `json:"class,omitempty"`
		} `json:"storage"`
		Resources manifest.Resources `json:"resources,omitzero"`
	}
	topicSpec struct {
		TopicName  string            `json:"topicName,omitempty"`
		Partitions int32             `json:"partitions"`
		Replicas   int32             `json:"replicas"`
		Config     map[string]string `json:"config,omitempty"`
	}
	kafkaUserSpec struct {
		Authentication struct {
			Type     string `json:"type"`
			Password struct {
				ValueFrom *corev1.EnvVarSource `json:"valueFrom"`
			} `json:"password"`
		} `json:"authentication"`
		Authorization struct {
			Type string     `json:"type"`
			ACLs []kafkaACL `json:"acls"`
		} `json:"authorization"`
	}
	kafkaACL struct {
		Resource   aclResource `json:"resource"`
		Operations []string    `json:"operations"`
	}
	aclResource struct {
		Type        string `json:"type"`
		Name        string `json:"name"`
		PatternType string `json:"patternType,omitempty"`
	}
)

// strimziCluster locates the Kafka object, whose name must leave room for what Strimzi appends.
func (b *build) strimziCluster() (namespace, name string) {
	p := b.env.Spec.Providers.Kafka
	return cmp.Or(p.Namespace, b.env.Namespace), cmp.Or(p.Name, fit(b.env.Name, 40))
}

func (b *build) strimziMeta(name string) metav1.ObjectMeta {
	namespace, cluster := b.strimziCluster()
	return b.meta(namespace, name, map[string]string{"strimzi.io/cluster": cluster})
}

// serveStrimzi has the Strimzi operator run the Environment's brokers and topics.
func (b *build) serveStrimzi() error {
	p := b.env.Spec.Providers.Kafka
	namespace, name := b.strimziCluster()
	if namespace != b.env.Namespace {
		b.require("v1", "Namespace", "", namespace)
	}
	brokers := cmp.Or(p.Brokers, 1)
	pool := nodePoolSpec{Replicas: brokers, Roles: []string{"controller", "broker"}, Resources: p.Resources}
	pool.Storage.Type, pool.Storage.Size, pool.Storage.Class = "persistent-claim", new(size(&p.Volume)).String(), p.StorageClass
	// Pools of different Kafka objects in one namespace need different names.
	b.add(custom[nodePoolSpec]{kind(strimziVersion, "KafkaNodePool"), b.strimziMeta(fit(name, 15)), pool})

	var spec kafkaSpec
	listener := kafkaListener{Name: "plain", Port: kafkaPort, Type: "internal"}
	if p.Authentication != manifest.ModeNone {
		listener.Authentication, spec.Kafka.Authorization = &typed{scram}, &typed{"simple"}
	}
	copies := min(brokers, 3)
	spec.Kafka.Version, spec.Kafka.Listeners = p.Version, []kafkaListener{listener}
	spec.Kafka.Config = map[string]int32{
		"default.replication.factor": copies, "offsets.topic.replication.factor": copies,
		"transaction.state.log.replication.factor": copies, "transaction.state.log.min.isr": max(copies-1, 1),
	}
	kafka := b.add(custom[kafkaSpec]{kind(strimziVersion, "Kafka"), b.meta(namespace, name), spec})

	topics := b.topics()
	if len(topics) == 0 {
		return nil
	}
	live := b.read(Read{APIVersion: strimziVersion, Kind: "KafkaTopic", Namespace: namespace})
	for _, t := range topics {
		meta := b.strimziMeta(topicObject(t.TopicName))
		var now struct{ Partitions, Replicas int32 }
		_ = json.Unmarshal(live[meta.Name], &now) // a topic that does not exist has none
		// Kafka cannot take partitions away, and Strimzi alone cannot change the replicas.
		t.Partitions, t.Replicas = max(t.Partitions, now.Partitions), cmp.Or(now.Replicas, min(t.Replicas, brokers))
		if t.TopicName == meta.Name {
			t.TopicName = ""
		}
		b.add(custom[topicSpec]{kind(strimziVersion, "KafkaTopic"), meta, t}, kafka)
	}
	return nil
}

// strimziBrokers waits for the App's topics, and adds its user.
func (b *build) strimziBrokers(app *App) []broker {
	defer b.asAgent()()
	namespace, cluster := b.strimziCluster()
	bootstrap := broker{Hostname: hostname(namespace, cluster+"-kafka-bootstrap"), Port: kafkaPort, SecurityProtocol: "PLAINTEXT"}
	var acls []kafkaACL
	for _, group := range groups(app) {
		acls = append(acls, kafkaACL{group, []string{"Describe", "Read"}})
	}
	for _, t := range app.Spec.Needs.Topics {
		b.require(strimziVersion, "KafkaTopic", namespace, topicObject(b.topicName(t)))
		acls = append(acls, kafkaACL{aclResource{Type: "topic", Name: b.topicName(t)}, []string{"Describe", "DescribeConfigs", "Read", "Write"}})
	}
	if b.env.Spec.Providers.Kafka.Authentication == manifest.ModeNone {
		return []broker{bootstrap}
	}
	// Strimzi writes a Secret with the user's name, so neither may be one that an App would choose.
	user := fit(b.env.Name+"-"+app.stem()+"-kafka", 63)
	secret := user + "-password"
	login := b.credentials(namespace, secret, "password")
	var spec kafkaUserSpec
	spec.Authentication.Type, spec.Authentication.Password.ValueFrom = scram, fromSecret("", secret, "password").ValueFrom
	spec.Authorization.Type, spec.Authorization.ACLs = "simple", acls
	b.need(custom[kafkaUserSpec]{kind(strimziVersion, "KafkaUser"), b.strimziMeta(user), spec})
	bootstrap.AuthType, bootstrap.SecurityProtocol = "sasl", "SASL_PLAINTEXT"
	bootstrap.SASL = &sasl{Username: user, Password: login["password"], Mechanism: "SCRAM-SHA-512", SecurityProtocol: bootstrap.SecurityProtocol}
	return []broker{bootstrap}
}
