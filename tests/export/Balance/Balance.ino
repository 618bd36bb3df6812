// Answers '?' with the self-test's failures, and 's' and two fields with the action and the µs that it took.
#include "policy.h"

cqctl_signals signals;
float action[CQCTL_ACTIONS];

void setup() {
  Serial.begin(115200);
  cqctl_start(&signals);
}

void loop() {
  const int request = Serial.read();
  if (request == '?') Serial.println(cqctl_selftest());
  if (request != 's') return;
  double fields[CQCTL_FIELDS];  // four bytes each, here
  float state[CQCTL_STATES];
  Serial.readBytes((char *)fields, sizeof fields);
  const unsigned long began = micros();
  if (cqctl_sense(&signals, fields, action, state)) cqctl_policy(state, action);
  const unsigned long took = micros() - began;
  Serial.print(action[0]);
  Serial.print(' ');
  Serial.println(took);
}
