{% macro type_of(name) -%}
{% if name == "STRING" %}<string/>
{%- elif name.startswith("POINTER TO ") %}<pointer><baseType>{{ type_of(name.split()[-1]) }}</baseType></pointer>
{%- elif name in ("BOOL", "INT", "DINT", "DWORD", "REAL", "TIME") %}<{{ name }}/>
{%- else %}<derived name="{{ name }}"/>
{%- endif %}
{% endmacro %}
{% macro text(words) %}<xhtml xmlns="http://www.w3.org/1999/xhtml">{{ words }}</xhtml>{% endmacro %}
{% macro variables(items, publish=false) %}
{% for item in items %}
<variable name="{{ item.name }}">
  {% if item.length %}
  <type><array><dimension lower="1" upper="{{ item.length }}"/><baseType>{{ type_of(item.type) }}</baseType></array></type>
  {% else %}
  <type>{{ type_of(item.type) }}</type>
  {% endif %}
  {% if item.initial and item.length %}
  <initialValue><arrayValue>
    {% for value in item.initial %}
    <value><simpleValue value="{{ value }}"/></value>
    {% endfor %}
  </arrayValue></initialValue>
  {% elif item.initial %}
  <initialValue><simpleValue value="{{ item.initial[0] }}"/></initialValue>
  {% endif %}
  {% if publish %}
  <addData><data name="http://www.3s-software.com/plcopenxml/attributes" handleUnknown="implementation">
    <Attributes><Attribute Name="OPC.UA.DA" Value="1"/></Attributes>
  </data></addData>
  {% endif %}
  {% if item.comment %}
  <documentation>{{ text(item.comment) }}</documentation>
  {% endif %}
</variable>
{% endfor %}
{% endmacro %}
{% set lists = {"VAR_INPUT": "inputVars", "VAR_IN_OUT": "inOutVars", "VAR_OUTPUT": "outputVars"} %}
<?xml version="1.0" encoding="utf-8"?>
<project xmlns="http://www.plcopen.org/xml/tc6_0200">
<fileHeader companyName="" productName="Millside" productVersion="{{ version }}" creationDateTime="{{ now }}"/>
<contentHeader name="{{ line }}">
  <coordinateInfo>
    <fbd><scaling x="1" y="1"/></fbd>
    <ld><scaling x="1" y="1"/></ld>
    <sfc><scaling x="1" y="1"/></sfc>
  </coordinateInfo>
</contentHeader>
<types>
<dataTypes>
{% for unit in types %}
<dataType name="{{ unit.name }}">
<baseType><struct>
{{ variables(unit.declarations()) }}</struct></baseType>
<documentation>{{ text(unit.comment) }}</documentation>
</dataType>
{% endfor %}
</dataTypes>
<pous>
{% for unit in routines %}
<pou name="{{ unit.name }}" pouType="{{ 'function' if unit.returns else 'functionBlock' }}">
<interface>
{% if unit.returns %}
<returnType>{{ type_of(unit.returns) }}</returnType>
{% endif %}
{% for keyword, items in unit.sections.items() %}
<{{ lists.get(keyword, "localVars") }}{% if "CONSTANT" in keyword %} constant="true"{% endif %}>
{{ variables(items) }}</{{ lists.get(keyword, "localVars") }}>
{% endfor %}
</interface>
<body><ST>{{ text(unit.body) }}</ST></body>
<documentation>{{ text(unit.comment) }}</documentation>
</pou>
{% endfor %}
</pous>
</types>
<instances><configurations/></instances>
<addData>
<data name="http://www.3s-software.com/plcopenxml/globalvars" handleUnknown="implementation">
<globalVars name="Millside">
{{ variables(published, publish=true) }}</globalVars>
</data>
</addData>
</project>
