<?xml version='1.0' encoding='UTF-8'?>
<decision-tree>
  <properties-definition>
    <key>hmm-state</key>
    <value-map>
      <value id="0">0</value>
      <value id="1">1</value>
      <value id="2">2</value>
    </value-map>
    <key>boundary</key>
    <value-map>
      <value id="0">within-lemma</value>
      <value id="1">begin-of-lemma</value>
      <value id="2">end-of-lemma</value>
      <value id="3">single-phoneme-lemma</value>
    </value-map>
    <key>history[0]</key>
    <value-map>
      <value id="0">#</value>
      <value id="1">aa</value>
      <value id="2">eh</value>
      <value id="3">f</value>
      <value id="4">g</value>
      <value id="5">l</value>
      <value id="6">n</value>
      <value id="7">ow</value>
      <value id="8">p</value>
      <value id="9">s</value>
      <value id="10">t</value>
      <value id="11">y</value>
      <value id="12">[silence]</value>
    </value-map>
    <key>central</key>
    <value-map>
      <value id="0">#</value>
      <value id="1">aa</value>
      <value id="2">eh</value>
      <value id="3">f</value>
      <value id="4">g</value>
      <value id="5">l</value>
      <value id="6">n</value>
      <value id="7">ow</value>
      <value id="8">p</value>
      <value id="9">s</value>
      <value id="10">t</value>
      <value id="11">y</value>
      <value id="12">[silence]</value>
    </value-map>
    <key>future[0]</key>
    <value-map>
      <value id="0">#</value>
      <value id="1">aa</value>
      <value id="2">eh</value>
      <value id="3">f</value>
      <value id="4">g</value>
      <value id="5">l</value>
      <value id="6">n</value>
      <value id="7">ow</value>
      <value id="8">p</value>
      <value id="9">s</value>
      <value id="10">t</value>
      <value id="11">y</value>
      <value id="12">[silence]</value>
    </value-map>
  </properties-definition>
  <questions>
    <question>
      <key>central</key>
      <values>aa eh f g l n</values>
    </question>
    <question>
      <key>central</key>
      <values>aa eh f</values>
    </question>
    <question>
      <key>central</key>
      <values>aa</values>
    </question>
    <question>
      <key>hmm-state</key>
      <values>0</values>
    </question>
    <question>
      <key>hmm-state</key>
      <values>1</values>
    </question>
    <question>
      <key>central</key>
      <values>eh</values>
    </question>
    <question>
      <key>hmm-state</key>
      <values>0</values>
    </question>
    <question>
      <key>hmm-state</key>
      <values>1</values>
    </question>
    <question>
      <key>hmm-state</key>
      <values>0</values>
    </question>
    <question>
      <key>hmm-state</key>
      <values>1</values>
    </question>
    <question>
      <key>central</key>
      <values>g</values>
    </question>
    <question>
      <key>hmm-state</key>
      <values>0</values>
    </question>
    <question>
      <key>hmm-state</key>
      <values>1</values>
    </question>
    <question>
      <key>central</key>
      <values>l</values>
    </question>
    <question>
      <key>hmm-state</key>
      <values>0</values>
    </question>
    <question>
      <key>hmm-state</key>
      <values>1</values>
    </question>
    <question>
      <key>hmm-state</key>
      <values>0</values>
    </question>
    <question>
      <key>hmm-state</key>
      <values>1</values>
    </question>
    <question>
      <key>central</key>
      <values>ow p s</values>
    </question>
    <question>
      <key>central</key>
      <values>ow</values>
    </question>
    <question>
      <key>hmm-state</key>
      <values>0</values>
    </question>
    <question>
      <key>hmm-state</key>
      <values>1</values>
    </question>
    <question>
      <key>central</key>
      <values>p</values>
    </question>
    <question>
      <key>hmm-state</key>
      <values>0</values>
    </question>
    <question>
      <key>hmm-state</key>
      <values>1</values>
    </question>
    <question>
      <key>hmm-state</key>
      <values>0</values>
    </question>
    <question>
      <key>hmm-state</key>
      <values>1</values>
    </question>
    <question>
      <key>central</key>
      <values>t</values>
    </question>
    <question>
      <key>hmm-state</key>
      <values>0</values>
    </question>
    <question>
      <key>hmm-state</key>
      <values>1</values>
    </question>
    <question>
      <key>central</key>
      <values>y</values>
    </question>
    <question>
      <key>hmm-state</key>
      <values>0</values>
    </question>
    <question>
      <key>hmm-state</key>
      <values>1</values>
    </question>
  </questions>
  <binary-tree>
    <node id="0">
      <node id="1">
        <node id="2">
          <node id="3">
            <node id="0" />
            <node id="4">
              <node id="1" />
              <node id="2" />
            </node>
          </node>
          <node id="5">
            <node id="6">
              <node id="3" />
              <node id="7">
                <node id="4" />
                <node id="5" />
              </node>
            </node>
            <node id="8">
              <node id="6" />
              <node id="9">
                <node id="7" />
                <node id="8" />
              </node>
            </node>
          </node>
        </node>
        <node id="10">
          <node id="11">
            <node id="9" />
            <node id="12">
              <node id="10" />
              <node id="11" />
            </node>
          </node>
          <node id="13">
            <node id="14">
              <node id="12" />
              <node id="15">
                <node id="13" />
                <node id="14" />
              </node>
            </node>
            <node id="16">
              <node id="15" />
              <node id="17">
                <node id="16" />
                <node id="17" />
              </node>
            </node>
          </node>
        </node>
      </node>
      <node id="18">
        <node id="19">
          <node id="20">
            <node id="18" />
            <node id="21">
              <node id="19" />
              <node id="20" />
            </node>
          </node>
          <node id="22">
            <node id="23">
              <node id="21" />
              <node id="24">
                <node id="22" />
                <node id="23" />
              </node>
            </node>
            <node id="25">
              <node id="24" />
              <node id="26">
                <node id="25" />
                <node id="26" />
              </node>
            </node>
          </node>
        </node>
        <node id="27">
          <node id="28">
            <node id="27" />
            <node id="29">
              <node id="28" />
              <node id="29" />
            </node>
          </node>
          <node id="30">
            <node id="31">
              <node id="30" />
              <node id="32">
                <node id="31" />
                <node id="32" />
              </node>
            </node>
            <node id="33" />
          </node>
        </node>
      </node>
    </node>
  </binary-tree>
</decision-tree>