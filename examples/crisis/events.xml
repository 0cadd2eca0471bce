<?xml version="1.0" encoding="UTF-8"?>
<wsnt:Notify xmlns:wsnt="http://docs.oasis-open.org/wsn/b-2" xmlns:wsa="http://www.w3.org/2005/08/addressing"
    xmlns:top="http://example.org/topics">
  <wsnt:NotificationMessage>
    <wsnt:Topic Dialect="http://docs.oasis-open.org/wsn/t-1/TopicExpression/Simple">top:situationalEvent</wsnt:Topic>
    <wsnt:ProducerReference><wsa:Address>http://example.org/plantSensor</wsa:Address></wsnt:ProducerReference>
    <wsnt:Message>
      <measureEvent xmlns="http://example.org/crisis">
        <timestamp>2026-02-23T09:41:00+01:00</timestamp>
        <localisation>plant</localisation>
        <radiation unit="mSv/h">0.2</radiation>
      </measureEvent>
    </wsnt:Message>
  </wsnt:NotificationMessage>
  <wsnt:NotificationMessage>
    <wsnt:Topic Dialect="http://docs.oasis-open.org/wsn/t-1/TopicExpression/Simple">top:situationalEvent</wsnt:Topic>
    <wsnt:ProducerReference><wsa:Address>http://example.org/anonymous</wsa:Address></wsnt:ProducerReference>
    <wsnt:Message>
      <measureEvent xmlns="http://example.org/crisis">
        <timestamp>2026-02-23T09:42:00+01:00</timestamp>
        <localisation>town</localisation>
        <radiation unit="mSv/h">90.0</radiation>
      </measureEvent>
    </wsnt:Message>
  </wsnt:NotificationMessage>
  <wsnt:NotificationMessage>
    <wsnt:Topic Dialect="http://docs.oasis-open.org/wsn/t-1/TopicExpression/Simple">top:situationalEvent</wsnt:Topic>
    <wsnt:ProducerReference><wsa:Address>http://example.org/plantSensor</wsa:Address></wsnt:ProducerReference>
    <wsnt:Message>
      <measureEvent xmlns="http://example.org/crisis">
        <timestamp>2026-02-23T09:46:00+01:00</timestamp>
        <localisation>plant</localisation>
        <radiation unit="mSv/h">3.5</radiation>
      </measureEvent>
    </wsnt:Message>
  </wsnt:NotificationMessage>
  <wsnt:NotificationMessage>
    <wsnt:Topic Dialect="http://docs.oasis-open.org/wsn/t-1/TopicExpression/Simple">top:resourcesEvent</wsnt:Topic>
    <wsnt:ProducerReference><wsa:Address>http://example.org/roadsOffice</wsa:Address></wsnt:ProducerReference>
    <wsnt:Message>
      <demandEvent xmlns="http://example.org/crisis">
        <timestamp>2026-02-23T09:46:24.399+01:00</timestamp>
        <resources><type>car</type><localisation/><quantity>10.0</quantity></resources>
      </demandEvent>
    </wsnt:Message>
  </wsnt:NotificationMessage>
  <wsnt:NotificationMessage>
    <wsnt:Topic Dialect="http://docs.oasis-open.org/wsn/t-1/TopicExpression/Simple">top:situationalEvent</wsnt:Topic>
    <wsnt:ProducerReference><wsa:Address>http://example.org/fireEngineSensor</wsa:Address></wsnt:ProducerReference>
    <wsnt:Message>
      <measureEvent xmlns="http://example.org/crisis">
        <timestamp>2026-02-23T09:48:00+01:00</timestamp>
        <localisation>village</localisation>
        <radiation unit="mSv/h">2.1</radiation>
      </measureEvent>
    </wsnt:Message>
  </wsnt:NotificationMessage>
  <wsnt:NotificationMessage>
    <wsnt:Topic Dialect="http://docs.oasis-open.org/wsn/t-1/TopicExpression/Simple">top:situationalEvent</wsnt:Topic>
    <wsnt:ProducerReference><wsa:Address>http://example.org/hobbyistSensor</wsa:Address></wsnt:ProducerReference>
    <wsnt:Message>
      <measureEvent xmlns="http://example.org/crisis">
        <timestamp>2026-02-23T09:49:00+01:00</timestamp>
        <localisation>school</localisation>
        <radiation unit="mSv/h">7.0</radiation>
      </measureEvent>
    </wsnt:Message>
  </wsnt:NotificationMessage>
</wsnt:Notify>
