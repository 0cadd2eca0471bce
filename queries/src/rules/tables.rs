//! The rules of RDF Schema and OWL 2 RL, under the names that their standards give them.
//!
//! A line is `name: schema | body => head`. The schema part is matched against the closed schema,
//! once, and each match makes a rule of the rest. `templates` has the details of the notation, and
//! `lists` the rules that need a whole list.

/// The datatypes of OWL 2 RL.
pub(super) const DATATYPES: &str = "rdfs:Literal rdf:PlainLiteral rdf:XMLLiteral xsd:decimal xsd:integer \
    xsd:nonNegativeInteger xsd:nonPositiveInteger xsd:positiveInteger xsd:negativeInteger xsd:long xsd:int xsd:short \
    xsd:byte xsd:unsignedLong xsd:unsignedInt xsd:unsignedShort xsd:unsignedByte xsd:float xsd:double xsd:string \
    xsd:normalizedString xsd:token xsd:language xsd:Name xsd:NCName xsd:NMTOKEN xsd:boolean xsd:hexBinary \
    xsd:base64Binary xsd:anyURI xsd:dateTime xsd:dateTimeStamp";

/// The properties that the closure of the schema makes transitive, and the rule that does so.
pub(super) const TRANSITIVE_SCHEMA: [(&str, &str, &str); 2] =
    [("rdfs:subClassOf", "rdfs11", "scm-sco"), ("rdfs:subPropertyOf", "rdfs5", "scm-spo")];

pub(super) const RDFS_SCHEMA: &str = "
rdfs1:  | => xsd:string a rdfs:Datatype, rdf:langString a rdfs:Datatype
rdfs6:  | ?p a rdf:Property => ?p rdfs:subPropertyOf ?p
rdfs8:  | ?c a rdfs:Class => ?c rdfs:subClassOf rdfs:Resource
rdfs10: | ?c a rdfs:Class => ?c rdfs:subClassOf ?c
rdfs12: | ?p a rdfs:ContainerMembershipProperty => ?p rdfs:subPropertyOf rdfs:member
rdfs13: | ?c a rdfs:Datatype => ?c rdfs:subClassOf rdfs:Literal
rdfs-axiom: ?p is membership | => ?p a rdfs:ContainerMembershipProperty, ?p rdfs:domain rdfs:Resource, ?p rdfs:range rdfs:Resource
rdfs-axiom: | => rdf:nil a rdf:List, rdfs:isDefinedBy rdfs:subPropertyOf rdfs:seeAlso
rdfs-axiom: | => rdf:Alt rdfs:subClassOf rdfs:Container, rdf:Bag rdfs:subClassOf rdfs:Container, rdf:Seq rdfs:subClassOf rdfs:Container
rdfs-axiom: | => rdfs:ContainerMembershipProperty rdfs:subClassOf rdf:Property, rdfs:Datatype rdfs:subClassOf rdfs:Class
rdfs-axiom: | => rdf:type rdfs:domain rdfs:Resource, rdf:type rdfs:range rdfs:Class
rdfs-axiom: | => rdfs:domain rdfs:domain rdf:Property, rdfs:domain rdfs:range rdfs:Class
rdfs-axiom: | => rdfs:range rdfs:domain rdf:Property, rdfs:range rdfs:range rdfs:Class
rdfs-axiom: | => rdfs:subPropertyOf rdfs:domain rdf:Property, rdfs:subPropertyOf rdfs:range rdf:Property
rdfs-axiom: | => rdfs:subClassOf rdfs:domain rdfs:Class, rdfs:subClassOf rdfs:range rdfs:Class
rdfs-axiom: | => rdf:subject rdfs:domain rdf:Statement, rdf:subject rdfs:range rdfs:Resource
rdfs-axiom: | => rdf:predicate rdfs:domain rdf:Statement, rdf:predicate rdfs:range rdfs:Resource
rdfs-axiom: | => rdf:object rdfs:domain rdf:Statement, rdf:object rdfs:range rdfs:Resource
rdfs-axiom: | => rdfs:member rdfs:domain rdfs:Resource, rdfs:member rdfs:range rdfs:Resource
rdfs-axiom: | => rdf:first rdfs:domain rdf:List, rdf:first rdfs:range rdfs:Resource
rdfs-axiom: | => rdf:rest rdfs:domain rdf:List, rdf:rest rdfs:range rdf:List
rdfs-axiom: | => rdfs:seeAlso rdfs:domain rdfs:Resource, rdfs:seeAlso rdfs:range rdfs:Resource
rdfs-axiom: | => rdfs:isDefinedBy rdfs:domain rdfs:Resource, rdfs:isDefinedBy rdfs:range rdfs:Resource
rdfs-axiom: | => rdfs:comment rdfs:domain rdfs:Resource, rdfs:comment rdfs:range rdfs:Literal
rdfs-axiom: | => rdfs:label rdfs:domain rdfs:Resource, rdfs:label rdfs:range rdfs:Literal
rdfs-axiom: | => rdf:value rdfs:domain rdfs:Resource, rdf:value rdfs:range rdfs:Resource
";

pub(super) const RDFS_INSTANCES: &str = "
rdfD2:  | ?x ?p ?y => ?p a rdf:Property
rdfs2:  ?p rdfs:domain ?c | ?x ?p ?y => ?x a ?c
rdfs3:  ?p rdfs:range ?c | ?x ?p ?y => ?y a ?c
rdfs4a: | ?x ?p ?y => ?x a rdfs:Resource
rdfs4b: | ?x ?p ?y, ?y is node => ?y a rdfs:Resource
rdfs7 Subproperty: ?p rdfs:subPropertyOf ?q | ?x ?p ?y => ?x ?q ?y
rdfs9 Subclass:    ?c rdfs:subClassOf ?d | ?x a ?c => ?x a ?d
rdfs-axiom: | ?x ?p ?y, ?p is membership => ?x rdfs:member ?y
";

pub(super) const OWL_SCHEMA: &str = "
cls-thing:    | => owl:Thing a owl:Class
cls-nothing1: | => owl:Nothing a owl:Class
dt-type1: ?d is datatype | => ?d a rdfs:Datatype
prp-ap:   | => rdfs:label a owl:AnnotationProperty, rdfs:comment a owl:AnnotationProperty, rdfs:seeAlso a owl:AnnotationProperty
prp-ap:   | => rdfs:isDefinedBy a owl:AnnotationProperty, owl:deprecated a owl:AnnotationProperty, owl:versionInfo a owl:AnnotationProperty
prp-ap:   | => owl:priorVersion a owl:AnnotationProperty, owl:backwardCompatibleWith a owl:AnnotationProperty, owl:incompatibleWith a owl:AnnotationProperty
scm-cls:  | ?c a owl:Class => ?c rdfs:subClassOf ?c, ?c rdfs:subClassOf owl:Thing, owl:Nothing rdfs:subClassOf ?c
scm-eqc1: | ?c owl:equivalentClass ?d => ?c rdfs:subClassOf ?d, ?d rdfs:subClassOf ?c
scm-eqc2: | ?c rdfs:subClassOf ?d, ?d rdfs:subClassOf ?c => ?c owl:equivalentClass ?d
scm-op:   | ?p a owl:ObjectProperty => ?p rdfs:subPropertyOf ?p
scm-dp:   | ?p a owl:DatatypeProperty => ?p rdfs:subPropertyOf ?p
scm-eqp1: | ?p owl:equivalentProperty ?q => ?p rdfs:subPropertyOf ?q, ?q rdfs:subPropertyOf ?p
scm-eqp2: | ?p rdfs:subPropertyOf ?q, ?q rdfs:subPropertyOf ?p => ?p owl:equivalentProperty ?q
scm-dom1: | ?p rdfs:domain ?c, ?c rdfs:subClassOf ?d => ?p rdfs:domain ?d
scm-dom2: | ?q rdfs:domain ?c, ?p rdfs:subPropertyOf ?q => ?p rdfs:domain ?c
scm-rng1: | ?p rdfs:range ?c, ?c rdfs:subClassOf ?d => ?p rdfs:range ?d
scm-rng2: | ?q rdfs:range ?c, ?p rdfs:subPropertyOf ?q => ?p rdfs:range ?c
scm-hv:   | ?c owl:hasValue ?v, ?d owl:hasValue ?v, ?c owl:onProperty ?p, ?d owl:onProperty ?q, ?p rdfs:subPropertyOf ?q => ?c rdfs:subClassOf ?d
scm-svf1: | ?c owl:someValuesFrom ?y, ?y rdfs:subClassOf ?z, ?d owl:someValuesFrom ?z, ?c owl:onProperty ?p, ?d owl:onProperty ?p => ?c rdfs:subClassOf ?d
scm-svf2: | ?c owl:someValuesFrom ?y, ?d owl:someValuesFrom ?y, ?c owl:onProperty ?p, ?d owl:onProperty ?q, ?p rdfs:subPropertyOf ?q => ?c rdfs:subClassOf ?d
scm-avf1: | ?c owl:allValuesFrom ?y, ?y rdfs:subClassOf ?z, ?d owl:allValuesFrom ?z, ?c owl:onProperty ?p, ?d owl:onProperty ?p => ?c rdfs:subClassOf ?d
scm-avf2: | ?c owl:allValuesFrom ?y, ?d owl:allValuesFrom ?y, ?c owl:onProperty ?p, ?d owl:onProperty ?q, ?p rdfs:subPropertyOf ?q => ?d rdfs:subClassOf ?c
scm-int:  ?c owl:intersectionOf ?l, ?l has ?d | => ?c rdfs:subClassOf ?d
scm-uni:  ?c owl:unionOf ?l, ?l has ?d | => ?d rdfs:subClassOf ?c
";

/// `same` is a single step of `owl:sameAs`: facts spread along those, so the quadratically many
/// pairs of a large group are made only if something reads them.
pub(super) const OWL_COPIES: &str = "
eq-sym:   | ?x same ?y => ?y same ?x
eq-rep-s Replacing: | ?x same ?y, ?x ?p ?o => ?y ?p ?o
eq-rep-p Renaming: | ?p same ?q, ?s ?p ?o => ?s ?q ?o
eq-rep-o Replacing: | ?x same ?y, ?s ?p ?x => ?s ?p ?y
";

/// The class hierarchy stands in for cax-eqc, cls-int2 and cls-uni, and that of properties for prp-eqp.
pub(super) const OWL_INSTANCES: &str = "
eq-diff1: | ?x owl:differentFrom ?x => false
prp-dom:  ?p rdfs:domain ?c | ?x ?p ?y => ?x a ?c
prp-rng:  ?p rdfs:range ?c | ?x ?p ?y => ?y a ?c
prp-fp Spanning:  ?p a owl:FunctionalProperty | ?x ?p ?y, ?x ?p ?z, ?y unequated ?z => ?y same ?z
prp-fp Spanning:  ?p a owl:FunctionalProperty | ?x ?p ?y, ?x ?p ?z, ?y differs ?z => false
prp-ifp:  ?p a owl:InverseFunctionalProperty | ?x ?p ?y, ?v valueOf ?y => ?x values:?p ?v
prp-ifp Spanning: ?p a owl:InverseFunctionalProperty | ?x values:?p ?v, ?y values:?p ?v, ?x unequated ?y => ?x same ?y
prp-irp:  ?p a owl:IrreflexiveProperty | ?x ?p ?x => false
prp-symp: ?p a owl:SymmetricProperty | ?x ?p ?y => ?y ?p ?x
prp-asyp: ?p a owl:AsymmetricProperty | ?x ?p ?y, ?y ?p ?x => false
prp-spo1 Subproperty: ?p rdfs:subPropertyOf ?q | ?x ?p ?y => ?x ?q ?y
prp-pdw:  ?p owl:propertyDisjointWith ?q | ?x ?p ?y, ?x ?q ?y => false
prp-inv1: ?p owl:inverseOf ?q | ?x ?p ?y => ?y ?q ?x
prp-inv2: ?p owl:inverseOf ?q | ?x ?q ?y => ?y ?p ?x
prp-key:  ?c owl:hasKey ?l, ?l has ?p | ?x a ?c, ?x ?p ?y, ?v valueOf ?y => ?x values:?p ?v
prp-npa1: ?a owl:sourceIndividual ?x, ?a owl:assertionProperty ?p, ?a owl:targetIndividual ?y | ?x ?p ?y => false
prp-npa2: ?a owl:sourceIndividual ?x, ?a owl:assertionProperty ?p, ?a owl:targetValue ?v | ?x ?p ?y, ?y equals ?v => false
prp-refl: ?p a owl:ReflexiveProperty | ?x ?q ?y, ?q is own => ?x ?p ?x
prp-refl: ?p a owl:ReflexiveProperty | ?x ?q ?y, ?q is own, ?y is node => ?y ?p ?y
prp-refl: ?p a owl:ReflexiveProperty | ?x a ?c, ?c is own, ?x is node => ?x ?p ?x
cls-nothing2: | ?x a owl:Nothing => false
cls-com:  ?c owl:complementOf ?d | ?x a ?c, ?x a ?d => false
cls-svf1: ?r owl:someValuesFrom ?c, ?r owl:onProperty ?p | ?x ?p ?y, ?y a ?c => ?x a ?r
cls-svf1: ?r owl:someValuesFrom ?c, ?r owl:onProperty ?p, ?c is datatype | ?x ?p ?y, ?y in ?c => ?x a ?r
cls-svf2: ?r owl:someValuesFrom owl:Thing, ?r owl:onProperty ?p | ?x ?p ?y => ?x a ?r
cls-avf:  ?r owl:allValuesFrom ?c, ?r owl:onProperty ?p | ?x a ?r, ?x ?p ?y => ?y a ?c
cls-hv1:  ?r owl:hasValue ?v, ?r owl:onProperty ?p | ?x a ?r => ?x ?p ?v
cls-hv2:  ?r owl:hasValue ?v, ?r owl:onProperty ?p, ?v is node | ?x ?p ?v => ?x a ?r
cls-hv2:  ?r owl:hasValue ?v, ?r owl:onProperty ?p, ?v is literal | ?x ?p ?y, ?y equals ?v => ?x a ?r
cls-maxc1: ?r owl:maxCardinality ?n, ?n is 0, ?r owl:onProperty ?p | ?x a ?r, ?x ?p ?y => false
cls-maxc2: ?r owl:maxCardinality ?n, ?n is 1, ?r owl:onProperty ?p | ?x a ?r, ?x ?p ?y, ?x ?p ?z, ?y unequated ?z => ?y same ?z
cls-maxc2: ?r owl:maxCardinality ?n, ?n is 1, ?r owl:onProperty ?p | ?x a ?r, ?x ?p ?y, ?x ?p ?z, ?y differs ?z => false
cls-maxqc1: ?r owl:maxQualifiedCardinality ?n, ?n is 0, ?r owl:onProperty ?p, ?r owl:onClass ?c | ?x a ?r, ?x ?p ?y, ?y a ?c => false
cls-maxqc2: ?r owl:maxQualifiedCardinality ?n, ?n is 0, ?r owl:onProperty ?p, ?r owl:onClass owl:Thing | ?x a ?r, ?x ?p ?y => false
cls-maxqc3: ?r owl:maxQualifiedCardinality ?n, ?n is 1, ?r owl:onProperty ?p, ?r owl:onClass ?c | ?x a ?r, ?x ?p ?y, ?y a ?c, ?x ?p ?z, ?z a ?c, ?y unequated ?z => ?y same ?z
cls-maxqc4: ?r owl:maxQualifiedCardinality ?n, ?n is 1, ?r owl:onProperty ?p, ?r owl:onClass owl:Thing | ?x a ?r, ?x ?p ?y, ?x ?p ?z, ?y unequated ?z => ?y same ?z
cls-oo:   ?c owl:oneOf ?l, ?l has ?x | => ?x a ?c
cax-sco Subclass: ?c rdfs:subClassOf ?d | ?x a ?c => ?x a ?d
cax-dw:   ?c owl:disjointWith ?d | ?x a ?c, ?x a ?d => false
dt-not-type: ?p rdfs:range ?d, ?d is datatype | ?x ?p ?y, ?y notIn ?d => false
dt-not-type: ?r owl:allValuesFrom ?d, ?r owl:onProperty ?p, ?d is datatype | ?x a ?r, ?x ?p ?y, ?y notIn ?d => false
dt-not-type Equality: ?d is datatype | ?x same ?y, ?x a ?d, ?y notIn ?d => false
dt-type2 Equality:    ?d is datatype | ?x same ?y, ?y in ?d => ?x a ?d
dt-eq Equality:   | ?x same ?y, ?y is literal, ?v valueOf ?y => ?y same ?v, ?x literal: ?y
dt-eq Equality:   | ?x same ?y, ?x literal: ?v => ?y literal: ?v
dt-diff Equality: | ?x literal: ?v, ?x literal: ?w, ?v differs ?w => false
dt-diff Equality: | ?x literal: ?v, ?y literal: ?w, ?v differs ?w, ?x is node, ?y is node => ?x owl:differentFrom ?y
";

/// The rules that make every pair of equal names, which only a reader of `owl:sameAs` needs.
pub(super) const OWL_EQUALITIES: &str = "
eq-ref Reflexive: | ?s ?p ?o => ?s owl:sameAs ?s, ?p owl:sameAs ?p
eq-ref Reflexive: | => owl:sameAs owl:sameAs owl:sameAs
eq-ref Reflexive: | ?s ?p ?o, ?o is node => ?o owl:sameAs ?o
";
